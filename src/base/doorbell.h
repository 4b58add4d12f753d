/* A doorbell wakes the threads that sleep on it, in any process that maps it. It is a futex word:
 * bit 0 says that somebody listens, and the rest counts the rings.
 *
 *     waiter                           ringer
 *     listens: sets bit 0              stores the news
 *     looks for the news               reads bit 0, and does no more if it is clear
 *     sleeps, unless it has rung       clears it, counts a ring, and wakes all
 *
 * The ringer has no fence, so it may read the bit before its store can be seen, and ring nobody.
 * The waiter pays for that: its first sleep after listening is short (wait.c). A waiter never
 * clears the bit, so a doorbell may be unmapped while it sleeps. tests/long/models/ proves this. */
#ifndef BASE_DOORBELL_H
#define BASE_DOORBELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/inline.h"

enum { DOORBELL_LISTENED = 1, MAX_DOORBELLS = 128 };

/* Starts zeroed. */
struct doorbell {
    _Atomic uint32_t word;
};

/* The doorbells that one thread has listened to, and what each said then. */
struct doorbell_set {
    int count;
    const struct doorbell *bells[MAX_DOORBELLS];
    uint32_t words[MAX_DOORBELLS];
};

__attribute__((cold)) void doorbell_wake(struct doorbell *bell);

/* Call it after the store that a sleeper may be waiting for. */
INLINE void doorbell_ring(struct doorbell *bell)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&bell->word, memory_order_relaxed) & DOORBELL_LISTENED)
        doorbell_wake(bell);
}

/* Call it before the last look. A full set ignores it, and leaves it to the sleep's timer. */
void doorbell_listen(struct doorbell_set *set, struct doorbell *bell);

/* Sleeps until one of the set rings, which gives true, or for at most the duration. */
bool doorbell_sleep(const struct doorbell_set *set, int64_t duration);

#endif
