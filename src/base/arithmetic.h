/* This header has the arithmetic that C lacks. Its macros evaluate their arguments twice. */
#ifndef BASE_ARITHMETIC_H
#define BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CACHE_LINE 64

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
/* States an invariant to the compiler and the analyser; UBSan checks it. */
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

#define CLAMP(value, least, most) MIN(MAX(value, least), most)

static inline size_t divide_up(size_t value, size_t unit)
{
    ASSUME(unit > 0);
    return (value + unit - 1) / unit;
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

static inline bool ranges_overlap(uintptr_t start, size_t bytes, uintptr_t other,
                                  size_t others_bytes)
{
    return bytes && others_bytes && start < other + others_bytes && other < start + bytes;
}

/* `value` modulo `size`, never negative. */
static inline int wrap(int value, int size)
{
    ASSUME(size > 0);
    return (value % size + size) % size;
}

static inline int log2_up(int value)
{
    return value > 1 ? 32 - __builtin_clz((unsigned)value - 1) : 0;
}

#endif
