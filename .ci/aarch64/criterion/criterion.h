/* As much of Criterion as the fold tests use. The real one executes itself for each test, which
 * under qemu-user works only where the kernel has been set up for foreign programs. Here tests run
 * before main, and the first failure ends the program. */
#ifndef CI_CRITERION_H
#define CI_CRITERION_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TestSuite(...) extern int main(void)

#define Test(suite, name)                                                                          \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void run_##suite##_##name(void)                            \
    {                                                                                              \
        suite##_##name();                                                                          \
        puts("[PASS] " #suite "::" #name);                                                         \
    }                                                                                              \
    static void suite##_##name(void)

#define cr_assert_fail(...)                                                                        \
    (printf("[FAIL] %s:%d: ", __FILE__, __LINE__), printf(" " __VA_ARGS__), puts(""), exit(1))
#define cr_assert(holds, ...) ((holds) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_assert_eq(left, right, ...) cr_assert((left) == (right), __VA_ARGS__)
#define cr_assert_neq(left, right, ...) cr_assert((left) != (right), __VA_ARGS__)
#define cr_assert_str_eq(left, right, ...) cr_assert(strcmp(left, right) == 0, __VA_ARGS__)

__attribute__((weak)) int main(void)
{
    return 0;
}

#endif
