/* LCCL's extensions to the LcalComm API. */
#ifndef LCAL_EXT_H
#define LCAL_EXT_H

#include "lcal_api.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Errors ---- */

/* Why this thread's last failed call failed. Valid until the thread's next call. */
const char *LcalGetLastError(void);
const char *LcalGetErrorString(int code);

/* Gives major * 10000 + minor * 100 + patch. */
int LcalGetVersion(int *version);

/* Gives the failure that stuck to comm, if any; LcalGetLastError() then has its message. */
int LcalCommGetAsyncError(LcalCommPtr comm, int *code);

/* Fails the calls of every rank, from any thread. The handle is still to be destroyed. */
int LcalCommAbort(LcalCommPtr comm);

/* After a failure the survivors agree on who is left, and get a new communicator in their old
 * order. The old handle is still to be destroyed. */
int LcalCommShrink(LcalCommPtr comm, LcalCommPtr *survivors);

/* ---- What the library chose. Collectives are named as in LCCL_ALGO: "allreduce" and so on. ---- */

typedef struct LcalChoice {
    const char *algorithm; /* as in LCCL_ALGO */
    const char *backend;   /* "window", "fabric" or "mixed" */
} LcalChoice;

/* How comm would run a collective whose larger buffer has this many bytes. */
int LcalCommGetChoice(LcalCommPtr comm, const char *collective, int64_t bytes, LcalChoice *choice);

/* The collective's algorithms, from index 0; null past the last. */
const char *LcalGetAlgorithmName(const char *collective, int index);

/* The job's shape as a tuning file states it. Valid until comm is destroyed. */
int LcalCommGetShape(LcalCommPtr comm, const char **shape);

/* Payload bytes that this rank has sent to peer so far. */
int LcalCommGetBytesSent(LcalCommPtr comm, int peer, uint64_t *bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
