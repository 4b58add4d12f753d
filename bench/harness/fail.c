#include "fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lcal_ext.h"

void fail(int status, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    _Exit(status); /* exit handlers must not run under ranks that are still inside a call */
}

void fail_on_error(int code, const char *what)
{
    if (code != LCAL_SUCCESS)
        fail(EXIT_FAILURE, "%s failed: %s", what, LcalGetLastError());
}

void *fail_on_null(void *memory, size_t bytes)
{
    if (!memory)
        fail(EXIT_FAILURE, "cannot allocate %zu bytes", bytes);
    return memory;
}
