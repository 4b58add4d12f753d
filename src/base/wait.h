/* Every wait in the library pauses through this module: it spins, then yields, then sleeps.
 *
 *     struct waiter waiter = {0};
 *     while (!ready())
 *         if (waiter_pause(&waiter) && clock_now() > deadline)
 *             return fail();
 */
#ifndef BASE_WAIT_H
#define BASE_WAIT_H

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

/* What a piece of work that never blocks says after a turn, unless it fails with an error code. */
enum progress { PROGRESS_DONE = 0, PROGRESS_MOVED, PROGRESS_STUCK };

#endif
