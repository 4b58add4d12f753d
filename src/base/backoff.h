/* Backoff is for the short waits between this process's own threads, such as for a spin lock, where
 * nobody rings a doorbell. Waits for peers and for streams use wait.h. */
#ifndef BASE_BACKOFF_H
#define BASE_BACKOFF_H

#include <sched.h>

#include "base/clock.h"

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* `tries` starts at 0. */
static inline void backoff_pause(int *tries)
{
    enum { SPINS = 128, YIELDS = 128 };

    if (*tries == SPINS + YIELDS)
        clock_sleep(100 * MICROSECOND);
    else if ((*tries)++ < SPINS)
        cpu_relax();
    else
        sched_yield();
}

#endif
