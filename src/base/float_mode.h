/* This module gets and sets a thread's floating-point mode: how it rounds, flushes to zero and
 * traps. Work that is handed to another thread takes the mode along. Reading it takes one
 * instruction where that matters, since every queued call does so. */
#ifndef BASE_FLOAT_MODE_H
#define BASE_FLOAT_MODE_H

#include <fenv.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

static inline uint32_t float_mode_get(void)
{
    return _mm_getcsr() & ~_MM_EXCEPT_MASK;
}

static inline void float_mode_set(uint32_t mode)
{
    _mm_setcsr(mode | _MM_GET_EXCEPTION_STATE());
}
#elif defined(__aarch64__)
static inline uint32_t float_mode_get(void)
{
    uint64_t mode;

    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (uint32_t)mode;
}

static inline void float_mode_set(uint32_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
static inline uint32_t float_mode_get(void)
{
    return (uint32_t)fegetround();
}

static inline void float_mode_set(uint32_t mode)
{
    fesetround((int)mode);
}
#endif

#endif
