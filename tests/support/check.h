/* Assertions for ranks. Criterion loses those of a forked child, so these end the process. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <string.h>

#include "lcal_ext.h"

_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The further arguments are a format and its values. */
#define CHECK_THAT(condition, ...)                                                                 \
    ((condition) ? (void)0 : check_fail(__FILE__, __LINE__, __VA_ARGS__))

#define CHECK(condition) CHECK_THAT(condition, "%s is false", #condition)

/* The call returns the code, and LcalGetLastError() contains the words. */
#define CHECK_ERROR(call, code, words)                                                             \
    do {                                                                                           \
        int returned_ = (call);                                                                    \
        CHECK_THAT(returned_ == (code) && strstr(LcalGetLastError(), words),                       \
                   "%s gave %d, '%s'; expected %d, '%s'", #call, returned_, LcalGetLastError(),    \
                   code, words);                                                                   \
    } while (0)

#define CHECK_OK(call) CHECK_ERROR(call, 0, "")

#endif
