/* This header declares LCCL's extensions to the LcalComm API: errors and recovery, splitting,
 * further collectives, sends and receives, and queries. */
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

enum { LCAL_LOG_WARN = 1, LCAL_LOG_INFO = 2, LCAL_LOG_TRACE = 3 };

/* Adds a line to the library's log, if LCCL_DEBUG let that level through at the latest init. */
int LcalLog(int level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Gives major * 10000 + minor * 100 + patch. */
int LcalGetVersion(int *version);

/* Gives the failure that stuck to comm, if any; LcalGetLastError() then has its message. */
int LcalCommGetAsyncError(LcalCommPtr comm, int *code);

/* Replaces LCCL_TIMEOUT on this rank, also for calls that are waiting. Any thread may call it. */
int LcalCommSetTimeout(LcalCommPtr comm, double seconds);

/* Gives the calls that this rank makes from now on a timeout of their own, which they keep whatever
 * is set later. After 0, calls follow the communicator's again. */
int LcalCommSetCallTimeout(LcalCommPtr comm, double seconds);

/* While a call on comm's null stream waits, its thread calls this again and again, and does not
 * sleep. That keeps another library's transfers moving. The callback must not block, or use comm.
 * Set it while no call on comm is under way; null removes it. A split's parts start without one. */
int LcalCommSetWaitCallback(LcalCommPtr comm, void (*callback)(void *context), void *context);

/* Fails the calls of every rank, from any thread. The handle is still to be destroyed. */
int LcalCommAbort(LcalCommPtr comm);

/* After a failure the survivors agree on who is left, and get a new communicator in their old
 * order. The old handle is still to be destroyed. If the network is cut, only the side with a
 * quorum goes on: more than half of the ranks that may be running, or half and the lowest. The
 * other side gets LCAL_ERROR_PEER_LOST. */
int LcalCommShrink(LcalCommPtr comm, LcalCommPtr *survivors);

/* Go on without a quorum, although the other side of a cut may go on too. */
enum { LCAL_SHRINK_WITHOUT_QUORUM = 1 };

/* Every survivor passes the same flags. */
int LcalCommShrinkWithFlags(LcalCommPtr comm, uint32_t flags, LcalCommPtr *survivors);

/* Collective. Ranks of one colour get a communicator, ordered by key and then by their old rank. A
 * negative colour gets a null handle. A part costs little, and fails and ends by itself. */
int LcalCommSplit(LcalCommPtr comm, int color, int key, LcalCommPtr *part);

/* Replaces LCCL_COMPRESS for the calls that this rank makes or prepares from now on, and for later
 * parts and survivors. Ranks that make a reduction under different compressions get a mismatch. */
int LcalCommSetCompression(LcalCommPtr comm, LcalCompression compression);

/* ---- Init by configuration ---- */

#define LCAL_COMM_CONFIG_VERSION 1

/* Start from LCAL_COMM_CONFIG_INIT. A field left at 0 takes its value from the environment, or its
 * default. Later versions add fields only at the end. */
typedef struct LcalCommConfig {
    uint32_t size;
    uint32_t version;

    /* Where the ranks meet: set one of these two. */
    const LcalUniqueId *id;
    const char *address; /* "host:port" or "[IPv6]:port", where rank 0 listens */

    /* These three go with an address. */
    int listenSocket; /* on rank 0, a socket that is bound there already, or -1; it stays yours */
    uint64_t instanceId; /* keeps independent jobs on one address apart */
    const char *secret;  /* instead of LCCL_SECRET */

    uint64_t windowBytes;
    double initTimeout; /* seconds */
    double timeout;

    /* Mutual TLS for the bootstrap and the control connections, with an address: PEM files. */
    const char *tlsCaFile;
    const char *tlsCertificateFile;
    const char *tlsKeyFile;

    /* For an encrypted key: writes its password, and returns the length, or -1. */
    int (*tlsKeyPassword)(char *password, int capacity, void *context);
    void *tlsContext;
} LcalCommConfig;

#define LCAL_COMM_CONFIG_INIT                                                                      \
    {                                                                                              \
        sizeof(LcalCommConfig), LCAL_COMM_CONFIG_VERSION, NULL, NULL, -1, 0, NULL, 0, 0, 0, NULL,  \
            NULL, NULL, NULL, NULL                                                                 \
    }

int LcalCommInitRankConfig(int rankSize, int rank, const LcalCommConfig *config, LcalCommPtr *comm);

/* ---- How a communicator stands. These never wait, and work from any thread. ---- */

#define LCAL_COMM_STATUS_VERSION 1

enum { LCAL_COMM_HEALTHY = 0, LCAL_COMM_FAILED = 1 };

/* Start from LCAL_COMM_STATUS_INIT. Later versions add fields only at the end. */
typedef struct LcalCommStatus {
    uint32_t size;
    uint32_t version; /* comes back as the version whose fields were filled in */
    int rank;
    int rankSize;
    int state;
    int error; /* the failure's code, whose message is then in LcalGetLastError(); or 0 */
    uint64_t windowBytes;

    /* This rank's collectives. One that failed has begun, and never finishes. */
    uint64_t callsSubmitted;
    uint64_t callsBegun;
    uint64_t callsFinished;
} LcalCommStatus;

#define LCAL_COMM_STATUS_INIT                                                                      \
    {                                                                                              \
        sizeof(LcalCommStatus), LCAL_COMM_STATUS_VERSION, 0, 0, 0, 0, 0, 0, 0, 0                   \
    }

int LcalCommGetStatus(LcalCommPtr comm, LcalCommStatus *status);

typedef struct LcalLevel {
    int index; /* from 0, in the order of the lowest ranks */
    int count;
} LcalLevel;

/* A group is the ranks that share a cache, or else a NUMA node, a package or a host. Groups and
 * hosts may be uneven: the counts are those of the rank's own. */
typedef struct LcalLevels {
    LcalLevel rankInGroup;
    LcalLevel groupInHost;
    LcalLevel hostInJob;
} LcalLevels;

/* The place of any rank of comm, this one included. */
int LcalCommGetLevels(LcalCommPtr comm, int rank, LcalLevels *levels);

/* ---- Further collectives. Counts and displacements are in elements, by rank. ---- */

int LcclBarrier(LcalCommPtr comm, aclrtStream stream);

/* A buffer that only the root uses may be null elsewhere. Gather and Scatter are in place when the
 * root's small buffer is its own block of the large one. */
int LcclReduce(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, HcclReduceOp op,
               int root, LcalCommPtr comm, aclrtStream stream);
int LcclGather(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, int root,
               LcalCommPtr comm, aclrtStream stream);
int LcclScatter(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, int root,
                LcalCommPtr comm, aclrtStream stream);

/* In place when sendBuf == recvBuf. */
int LcclAlltoAll(void *sendBuf, void *recvBuf, int64_t countPerPeer, HcclDataType dataType,
                 LcalCommPtr comm, aclrtStream stream);

/* The arrays are copied before these return. AlltoAllV cannot be in place. */
int LcclAlltoAllV(void *sendBuf, const int64_t *sendCounts, const int64_t *sendDispls,
                  void *recvBuf, const int64_t *recvCounts, const int64_t *recvDispls,
                  HcclDataType dataType, LcalCommPtr comm, aclrtStream stream);
int LcclAllGatherV(void *sendBuf, int64_t sendCount, void *recvBuf, const int64_t *recvCounts,
                   const int64_t *recvDispls, HcclDataType dataType, LcalCommPtr comm,
                   aclrtStream stream);
int LcclReduceScatterV(void *sendBuf, const int64_t *sendCounts, const int64_t *sendDispls,
                       void *recvBuf, int64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                       LcalCommPtr comm, aclrtStream stream);

/* ---- Sends and receives ---- */

enum { LCCL_ANY_PEER = -1 };

/* Matched by peer and tag, in order of submission, across streams too. Count and type must agree.
 * A send may wait for its receive, and holds up only its own stream. Tags are not negative. */
int LcclSend(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream);
int LcclRecv(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream);

/* Also sets *sender, by the time the receive has finished. */
int LcclRecvFrom(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, int *sender,
                 LcalCommPtr comm, aclrtStream stream);

/* This thread's sends and receives in between proceed together, from the outermost LcclGroupEnd.
 * On the null stream they have finished when that returns. Collectives are not held back.
 * Memory that this thread frees in between lasts until they have ended. */
int LcclGroupStart(void);
int LcclGroupEnd(void);

/* ---- What the library chose. Collectives are named as in LCCL_ALGO, such as "allreduce". ---- */

typedef struct LcalChoice {
    const char *algorithm; /* as in LCCL_ALGO */
    const char *backend;   /* "window", "fabric" or "mixed" */
} LcalChoice;

/* How comm would run a collective whose larger buffer has this many bytes. For a reduction, this is
 * the choice for an FP32 sum. */
int LcalCommGetChoice(LcalCommPtr comm, const char *collective, int64_t bytes, LcalChoice *choice);

/* How such a reduction would travel between hosts; LCAL_COMPRESS_NONE if it would be exact. */
int LcalCommGetCompression(LcalCommPtr comm, const char *collective, int64_t bytes,
                           HcclDataType dataType, HcclReduceOp op, LcalCompression *compression);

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
