/* The entry points of the emulated ACL runtime (acl_*.c) share these error codes and checks. */
#ifndef API_ACL_CALL_H
#define API_ACL_CALL_H

#include "acl/acl.h"
#include "base/error.h"
#include "device_emu/stream.h"

static inline aclError acl_code(int code)
{
    switch (code) {
    case LCAL_SUCCESS:
        return ACL_SUCCESS;
    case LCAL_ERROR_PARA_CHECK_FAIL:
        return ACL_ERROR_INVALID_PARAM;
    case LCAL_ERROR_OUT_OF_MEMORY:
        return ACL_ERROR_BAD_ALLOC;
    case LCAL_ERROR_NOT_FOUND:
        return ACL_ERROR_INVALID_DEVICE;
    case STREAM_ERROR_DEADLINE:
        return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
    default:
        return ACL_ERROR_FAILURE;
    }
}

/* Returns from an entry point if one of its pointer parameters is null. */
#define ACL_REQUIRE(parameter)                                                                     \
    TRY((parameter) ? 0                                                                            \
                    : error_set(ACL_ERROR_INVALID_PARAM, "%s: %s is null", __func__, #parameter))

/* Gives null for the null stream. */
static inline aclError acl_find_stream(aclrtStream handle, struct stream **stream)
{
    *stream = NULL;
    return handle ? acl_code(stream_find(handle, stream)) : ACL_SUCCESS;
}

#endif
