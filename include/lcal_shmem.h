/* This header declares symmetric memory: one-sided access to the ranks' windows, as in
 * OpenSHMEM.
 *
 * The heap is the communicator's window. A symmetric address is one in this rank's heap, and stands
 * for the same offset in any peer's. docs/windows.md has the memory-ordering rules. */
#ifndef LCAL_SHMEM_H
#define LCAL_SHMEM_H

#include <stddef.h>

#include "lcal_ext.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- The heap ---- */

/* Collective, with the same size on every rank. Blocks are aligned to 64 bytes; 0 bytes give null.
 * Memory is zero until first written, and is not cleared when it is used again. */
int LcalSymMalloc(LcalCommPtr comm, size_t bytes, void **symmetric);

/* Collective, with the same block, or null, on every rank. Refused for a block that a call in this
 * thread's open group uses. */
int LcalSymFree(LcalCommPtr comm, void *symmetric);

/* The peer's copy, for plain loads and stores; null if the peer is reached by the fabric. */
int LcalSymPtr(LcalCommPtr comm, void *symmetric, int peer, void **mapped);

/* ---- Transfers and signals ---- */

typedef enum LcalSignalOp { LCAL_SIGNAL_SET = 0, LCAL_SIGNAL_ADD = 1 } LcalSignalOp;

typedef enum LcalCompare {
    LCAL_CMP_EQ = 0,
    LCAL_CMP_NE = 1,
    LCAL_CMP_GT = 2,
    LCAL_CMP_GE = 3,
    LCAL_CMP_LT = 4,
    LCAL_CMP_LE = 5
} LcalCompare;

/* dst is symmetric, and src is any memory. The peer makes no call. */
int LcclPut(void *dst, const void *src, int64_t bytes, int peer, LcalCommPtr comm,
            aclrtStream stream);

/* src is symmetric, and dst is any memory. */
int LcclGet(void *dst, const void *src, int64_t bytes, int peer, LcalCommPtr comm,
            aclrtStream stream);

/* A put, then an atomic update of the peer's copy of a symmetric signal. bytes may be 0. */
int LcclPutSignal(void *dst, const void *src, int64_t bytes, uint64_t *signal, uint64_t value,
                  LcalSignalOp op, int peer, LcalCommPtr comm, aclrtStream stream);

/* Waits until `*signal compare value` holds for this rank's copy of a symmetric signal. */
int LcclWaitSignal(uint64_t *signal, LcalCompare compare, uint64_t value, LcalCommPtr comm,
                   aclrtStream stream);

/* The puts that came before it on the stream have arrived. LcclBarrier implies it. */
int LcclQuiet(LcalCommPtr comm, aclrtStream stream);

/* ---- What a kernel can look up ---- */

enum { LCAL_MAX_CONTEXT_BYTES = 64 * 1024 };

/* The pointers are valid until the communicator is destroyed. */
typedef struct LcalKernelInfo {
    LcalCommPtr comm;
    int rank;
    int rankSize;
    void *heap;
    size_t heapBytes;
    const void *context; /* null if there is none */
    size_t contextBytes;
} LcalKernelInfo;

/* A number below 65536 that stands for comm in this process, until comm is destroyed. */
int LcalCommGetId(LcalCommPtr comm, int *id);

/* Keeps a copy, in place of any earlier one. No kernel may be reading that meanwhile. */
int LcalCommSetContext(LcalCommPtr comm, const void *context, size_t bytes);

/* LCAL_ERROR_NOT_FOUND if no communicator has the id. */
int LcalKernelGetInfo(int id, LcalKernelInfo *info);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
