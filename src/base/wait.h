/* Every wait that polls pauses through this module: it spins, then yields, then sleeps.
 *
 *     struct waiter waiter = {0};
 *     while (!ready())
 *         if (waiter_pause(&waiter) && clock_now() > deadline)
 *             return fail();
 */
#ifndef BASE_WAIT_H
#define BASE_WAIT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero it to start a wait, and again after progress. */
struct waiter {
    uint32_t pauses;
    int64_t sleeping_since;
};

/* True on the slow path, which is the time to look at deadlines and at other work. */
bool waiter_pause(struct waiter *waiter);

/* Counts communicators whose host has more ranks than cores. While there is one, nobody spins. */
void wait_count_crowded(int change);
extern __attribute__((visibility("hidden"))) atomic_int crowded_communicators;

static inline void wait_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* For a loop that polls one word, ahead of a wait with a waiter. Pauses and counts `spins` down, or
 * returns false if there is to be no more spinning. */
static inline bool wait_spin(int *spins)
{
    if (!*spins || atomic_load_explicit(&crowded_communicators, memory_order_relaxed))
        return false;
    --*spins;
    wait_relax();
    return true;
}

/* What a piece of work that never blocks says after a turn, unless it fails with an error code. */
enum progress { PROGRESS_DONE = 0, PROGRESS_MOVED, PROGRESS_STUCK };

#endif
