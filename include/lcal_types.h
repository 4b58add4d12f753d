/* This header defines the communicator's handle, the unique id, the kinds of compression and the
 * result codes. */
#ifndef LCAL_TYPES_H
#define LCAL_TYPES_H

typedef void *LcalCommPtr;

#define LCAL_UNIQUE_ID_BYTES 128

/* Holds the job's secret: pass it only to the job's own ranks. */
typedef struct LcalUniqueId {
    char internal[LCAL_UNIQUE_ID_BYTES];
} LcalUniqueId;

/* How large sums travel between hosts. All but the first are lossy. */
typedef enum LcalCompression {
    LCAL_COMPRESS_NONE = 0,
    LCAL_COMPRESS_BF16 = 1,
    LCAL_COMPRESS_INT8 = 2
} LcalCompression;

/* After any code but LCAL_SUCCESS, LcalGetLastError() names the cause. */
enum {
    LCAL_SUCCESS = 0,
    LCAL_ERROR_NOT_INITIALIZED = -1, /* never returned, nor is the next; LCAL programs name them */
    LCAL_ERROR_MKIRT = -2,
    LCAL_ERROR_PARA_CHECK_FAIL = -3, /* a bad argument or setting; nothing was queued */
    LCAL_ERROR_INTERNAL = -4,
    LCAL_ERROR_TIMEOUT = -5,
    LCAL_ERROR_OUT_OF_MEMORY = -6, /* or out of descriptors or threads */
    LCAL_ERROR_NOT_FOUND = -7,
    LCAL_ERROR_PEER_LOST = -20,
    LCAL_ERROR_MISMATCH = -21, /* ranks disagree on a call or a setting */
    LCAL_ERROR_ABORTED = -22,
    LCAL_ERROR_BOOTSTRAP = -23, /* the ranks could not meet */
    LCAL_ERROR_NOT_SUPPORTED = -24,
    LCAL_ERROR_TRANSPORT = -25
};

#ifdef __cplusplus
namespace Lcal
{
using ::LCAL_ERROR_ABORTED;
using ::LCAL_ERROR_BOOTSTRAP;
using ::LCAL_ERROR_INTERNAL;
using ::LCAL_ERROR_MISMATCH;
using ::LCAL_ERROR_MKIRT;
using ::LCAL_ERROR_NOT_FOUND;
using ::LCAL_ERROR_NOT_INITIALIZED;
using ::LCAL_ERROR_NOT_SUPPORTED;
using ::LCAL_ERROR_OUT_OF_MEMORY;
using ::LCAL_ERROR_PARA_CHECK_FAIL;
using ::LCAL_ERROR_PEER_LOST;
using ::LCAL_ERROR_TIMEOUT;
using ::LCAL_ERROR_TRANSPORT;
using ::LCAL_SUCCESS;
} // namespace Lcal
#endif

#endif
