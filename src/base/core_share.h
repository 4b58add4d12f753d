/* This module learns with whom a thread shares its core, from what its yields do. That decides how
 * the thread waits (wait.h):
 *
 *     A yield           So the core is               And a waiter
 *     runs nobody       this thread's own            spins for some milliseconds, then sleeps
 *     is soon over      shared with other waiters    yields at once: the peer may need the core
 *     lasts a slice     shared with a busy thread    sleeps instead of yielding, since a ring
 *                                                    takes the core back, and a yield cannot
 */
#ifndef BASE_CORE_SHARE_H
#define BASE_CORE_SHARE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/backoff.h"

/* One thread's. Starts zeroed. */
struct core_share {
    int evidence; /* above 0 for other waiters on the core, below for none */
    int yields;   /* since the kernel's count of switches was read */
    long switches;
    int64_t yields_resume_at;
    int64_t used;      /* CPU time, at the last long yield */
    int starved_turns; /* in a row */
    int64_t patience;  /* 0 until a wait has slept */
};

/* Counts the communicators with more than one rank for each core, by CPUs or by quota. While
 * there is one, a thread starts out by yielding, and stays awake only briefly. */
void core_share_count_crowded(double crowding, int change);

bool core_share_lets_spin(const struct core_share *core);

/* False, with no yield, if the thread should sleep instead. */
bool core_share_yield(struct core_share *core, int64_t now);

/* How long to spin on a core of one's own. It follows the waits that have outlasted it. */
int64_t core_share_patience(const struct core_share *core);
void core_share_note_wait(struct core_share *core, int64_t duration); /* of one that slept */

/* What core_share_lets_spin last said to any thread. */
extern __attribute__((visibility("hidden"))) atomic_bool spinning_pays;

/* For a loop that polls one word, ahead of a wait with a waiter. Pauses and counts `spins` down, or
 * returns false if there is to be no more spinning. */
static inline bool core_share_spin(int *spins)
{
    if (!*spins || !atomic_load_explicit(&spinning_pays, memory_order_relaxed))
        return false;
    --*spins;
    cpu_relax();
    return true;
}

#endif
