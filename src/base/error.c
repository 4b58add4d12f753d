#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_BYTES];

const char *error_text(void)
{
    return last_error;
}

static void store(const char *format, va_list arguments)
{
    char text[ERROR_TEXT_BYTES]; /* an argument may be the old message */

    vsnprintf(text, sizeof(text), format, arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

void error_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    store(format, arguments);
    va_end(arguments);
}

bool error_format_errno(const char *format, ...)
{
    int cause = errno;
    bool no_descriptors = cause == EMFILE || cause == ENFILE || cause == ETOOMANYREFS;
    char buffer[128];
    va_list arguments;

    va_start(arguments, format);
    store(format, arguments);
    va_end(arguments);
    error_format("%s: %s%s", last_error, strerror_r(cause, buffer, sizeof(buffer)),
                 no_descriptors ? "; raise the limit with ulimit -n" : "");
    return no_descriptors || cause == ENOMEM || cause == ENOBUFS;
}
