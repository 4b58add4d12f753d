/* This header declares the LcalComm API, which makes communicators and runs the four basic
 * collectives. Mind the order of rank and rankSize: it differs between the init calls. */
#ifndef LCAL_API_H
#define LCAL_API_H

#include <stdbool.h>
#include <stdint.h>

#include "acl/acl.h"
#include "comm_args.h"
#include "hccl.h"
#include "lcal_types.h"

#ifdef __cplusplus
extern "C++" {
#include <string> /* LCAL programs count on it */
}

extern "C" {
#endif
#pragma GCC visibility push(default)

/* Makes an id for one communicator. The caller passes it to every rank, and need not be one. */
int LcalGetUniqueId(LcalUniqueId *uniqueId, int commDomain);

/* Joins by id, across processes and hosts. Like every init, it leaves *comm null on failure. */
int LcalCommInitRank(LcalUniqueId commId, int rankSize, int rank, LcalCommPtr *comm);

/* These two join domain 0. */
int LcalCommInitRankLocal(int rankSize, int rank, LcalCommPtr *comm);
int LcalCommInit(int rank, int rankSize, LcalCommPtr *comm);

/* Joins a domain (0 to 65535) of this host, user and job, with a window of 200 MiB. */
int LcalCommInitRankWithDomain(int commDomain, int rankSize, int rank, LcalCommPtr *comm);

/* The same with a window of bufferSize MiB. The flag changes no result. */
#ifdef __cplusplus
int LcalCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank,
                                       LcalCommPtr *comm, bool isEnableAutoMagicNum = false);
#else
int LcalCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank,
                                       LcalCommPtr *comm, bool isEnableAutoMagicNum);
#endif

/* Threads of one process meet by a string. */
int LcalCommInitThread(int rank, int rankSize, const char *uid, LcalCommPtr *comm);

/* Makes ndev handles that one thread may drive. Their null stream is the device's default one. */
int LcalCommInitAll(uint32_t ndev, int32_t *devices, LcalCommPtr *comms);

/* In place when sendBuf == recvBuf. */
int LcclAllReduce(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType,
                  HcclReduceOp op, LcalCommPtr comm, aclrtStream stream);

/* In place when sendBuf is this rank's block of recvBuf. */
int LcclAllGather(void *sendBuf, void *recvBuf, int64_t sendCount, HcclDataType dataType,
                  LcalCommPtr comm, aclrtStream stream);

/* In place when recvBuf is this rank's block of sendBuf. */
int LcclReduceScatter(void *sendBuf, void *recvBuf, int64_t recvCount, HcclDataType dataType,
                      HcclReduceOp op, LcalCommPtr comm, aclrtStream stream);

int LcclBroadcast(void *buf, int64_t count, HcclDataType dataType, int root, LcalCommPtr comm,
                  aclrtStream stream);

/* Both give the communicator's CommArgs. A reference is passed as a pointer, so one symbol serves
 * C and C++. */
#ifdef __cplusplus
int LcalGetCommArgsHost(LcalCommPtr comm, Lcal::CommArgs *&commArgs);
int LcalGetCommArgsDev(LcalCommPtr comm, GM_ADDR &commArgs);
#else
int LcalGetCommArgsHost(LcalCommPtr comm, LcalCommArgs **commArgs);
int LcalGetCommArgsDev(LcalCommPtr comm, GM_ADDR *commArgs);
#endif

/* Logs diagnostics ("DFX"): ranks, links, counters and recent calls. It is safe from another thread
 * while a call is stuck. */
void LcalPrintDFX2Log(LcalCommPtr comm);

/* Finishes queued work, waits for the data that is under way, then frees everything. It frees also
 * when it returns an error: a failure not yet reported that is a mismatch, or has cost queued work,
 * or may have cost data. */
int LcclCommDestroy(LcalCommPtr comm);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
