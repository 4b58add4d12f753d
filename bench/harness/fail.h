/* These end the program with a message. A launcher, or the library, then ends the other ranks. */
#ifndef BENCH_FAIL_H
#define BENCH_FAIL_H

#include <stddef.h>

enum { EXIT_USAGE = 2 };

_Noreturn void fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fails with the library's own message unless code is that of success. */
void fail_on_error(int code, const char *what);

/* Gives memory, if it is not null. */
void *fail_on_null(void *memory, size_t bytes);

#endif
