/* Errors and the version. */
#include "api/comm_handle.h"
#include "lcal_ext.h"

const char *LcalGetLastError(void)
{
    return error_text();
}

const char *LcalGetErrorString(int code)
{
    static const char *const meanings[] = {
        [LCAL_SUCCESS] = "success",
        [-LCAL_ERROR_NOT_INITIALIZED] = "not initialised",
        [-LCAL_ERROR_MKIRT] = "runtime error",
        [-LCAL_ERROR_PARA_CHECK_FAIL] = "bad argument or setting",
        [-LCAL_ERROR_INTERNAL] = "internal error",
        [-LCAL_ERROR_TIMEOUT] = "timed out",
        [-LCAL_ERROR_OUT_OF_MEMORY] = "out of memory or descriptors",
        [-LCAL_ERROR_NOT_FOUND] = "not found",
        [-LCAL_ERROR_PEER_LOST] = "a peer was lost",
        [-LCAL_ERROR_MISMATCH] = "ranks disagree",
        [-LCAL_ERROR_ABORTED] = "aborted",
        [-LCAL_ERROR_BOOTSTRAP] = "the ranks could not meet",
        [-LCAL_ERROR_NOT_SUPPORTED] = "not supported",
        [-LCAL_ERROR_TRANSPORT] = "transport failure",
    };

    return code <= 0 && code > -COUNT_OF(meanings) && meanings[-code] ? meanings[-code]
                                                                      : "unknown code";
}

int LcalGetVersion(int *version)
{
    TRY(require(version, "version"));
    *version = LCCL_VERSION;
    return 0;
}
