/* This header declares prepared operations, which resemble MPI's persistent collectives. They
 * let a kernel hand its output to a collective tile by tile.
 *
 * Each commit is a collective call on the communicator, so all ranks commit in the same order. One
 * thread at a time commits on a handle, and one at a time waits. */
#ifndef LCAL_QUEUE_H
#define LCAL_QUEUE_H

#include "lcal_api.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef void *LcclHandle;

typedef enum LcclOperationKind {
    LCCL_OPERATION_ALLREDUCE = 0,
    LCCL_OPERATION_ALLGATHER = 1,
    LCCL_OPERATION_REDUCESCATTER = 2,
    LCCL_OPERATION_ALLTOALL = 3,
    LCCL_OPERATION_ALLTOALLV = 4,
    /* One-sided: recvBuf is symmetric, recvDispls[r] says where this rank's block goes in rank r's
     * copy, and recvCounts is not used. A repeat ends when all ranks' blocks have arrived. */
    LCCL_OPERATION_ALLTOALLV_WRITE = 5
} LcclOperationKind;

#define LCCL_OPERATION_VERSION 1

/* Start from LCCL_OPERATION_INIT. Counts and strides are in elements. In each buffer, rank i's
 * block of repeat t lies at i * slice stride + t * repeat stride; displacements replace the first
 * term. */
typedef struct LcclOperation {
    uint32_t size;
    uint32_t version;
    LcclOperationKind kind;
    int32_t repeats;
    void *sendBuf;
    void *recvBuf;
    int64_t count; /* of one block */
    HcclDataType dataType;
    HcclDataType outputType; /* HCCL_DATA_TYPE_RESERVED for the same; or the wide counterpart */
    HcclReduceOp op;
    int64_t sendSliceStride;  /* 0 for count * repeats */
    int64_t sendRepeatStride; /* 0 for count */
    int64_t recvSliceStride;
    int64_t recvRepeatStride;
    const int64_t *sendCounts; /* these four for the V kinds; they are copied */
    const int64_t *sendDispls;
    const int64_t *recvCounts;
    const int64_t *recvDispls;
    const char *name; /* for errors and the DFX log, or null; it is copied */
} LcclOperation;

#define LCCL_OPERATION_INIT                                                                        \
    {                                                                                              \
        sizeof(LcclOperation), LCCL_OPERATION_VERSION, LCCL_OPERATION_ALLREDUCE, 1, NULL, NULL, 0, \
            HCCL_DATA_TYPE_FP32, HCCL_DATA_TYPE_RESERVED, HCCL_REDUCE_SUM, 0, 0, 0, 0, NULL, NULL, \
            NULL, NULL, NULL                                                                       \
    }

/* Needs no peer. The handle lasts until it is released, or its communicator destroyed. */
int LcclPrepare(const LcclOperation *operation, LcalCommPtr comm, LcclHandle *handle);

/* Releases the next repeat, without blocking. Once all have been waited for, or a query has
 * counted them all, it starts the next run. */
int LcclCommit(LcclHandle handle);

/* Waits for one more repeat. Waiting for more than was committed is an error. */
int LcclWait(LcclHandle handle);

/* Counts the finished repeats of this run. */
int LcclQuery(LcclHandle handle, int *finished);

/* Finishes what was committed, and frees the handle. */
int LcclRelease(LcclHandle handle);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
