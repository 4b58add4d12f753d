/* Errors, the log and the version. */
#include <stdarg.h>

#include "api/comm_handle.h"
#include "base/log.h"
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

int LcalLog(int level, const char *format, ...)
{
    static const enum log_level levels[] = {
        [LCAL_LOG_WARN] = LOG_WARN, [LCAL_LOG_INFO] = LOG_INFO, [LCAL_LOG_TRACE] = LOG_TRACE};
    va_list arguments;

    if (level < LCAL_LOG_WARN || level > LCAL_LOG_TRACE)
        return REFUSE("level is %d; use LCAL_LOG_WARN, LCAL_LOG_INFO or LCAL_LOG_TRACE", level);
    TRY(require(format, "format"));

    char line[2 * ERROR_TEXT_BYTES];
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    log_line(levels[level], "%s", line);
    return 0;
}

int LcalGetVersion(int *version)
{
    TRY(require(version, "version"));
    *version = LCCL_VERSION;
    return 0;
}
