/* This module keeps each thread's last error message. A function returns a code and sets the
 * message where the cause is known; its callers pass the code on. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "lcal_types.h"

enum { ERROR_TEXT_BYTES = 512 };

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Returns from the calling function unless the call succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_code = (call);                                                                     \
        if (try_code != 0)                                                                         \
            return try_code;                                                                       \
    } while (0)

/* Sets the message, and gives back the code. The arguments may include error_text(). */
#define error_set(code, ...) (error_format(__VA_ARGS__), (code))

/* The same with errno's text appended. Exhausted memory or descriptors replace the code with
 * LCAL_ERROR_OUT_OF_MEMORY. */
#define error_system(code, ...)                                                                    \
    (error_format_errno(__VA_ARGS__) ? LCAL_ERROR_OUT_OF_MEMORY : (code))

#define error_no_memory(purpose)                                                                   \
    error_set(LCAL_ERROR_OUT_OF_MEMORY, "out of memory for %s", purpose)

const char *error_text(void);

/* Behind the macros, which let the compiler see that a failure is never 0. */
__attribute__((cold)) void error_format(const char *format, ...) PRINTF_LIKE(1, 2);
__attribute__((cold)) _Bool error_format_errno(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
