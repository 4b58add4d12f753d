/* Every wait for a peer or a stream pauses through this module. It stays awake while that is likely
 * to pay (core_share.h), and then sleeps until a doorbell rings.
 *
 *     struct waiter waiter = {0};
 *     for (bool is_slow = false;; is_slow = waiter_pause(&waiter)) {
 *         if (is_slow)
 *             waiter_listen(bell);
 *         if (ready() || (is_slow && clock_now() > deadline))
 *             break;
 *     }
 *     waiter_reset(&waiter);
 *
 * The code that looks is often far below the loop, so what it listens to is kept for each thread.
 * Every sleep also has a timer, of a small share of the wait so far. That lets the caller check its
 * deadlines, and bounds how late it sees news that rings no doorbell. */
#ifndef BASE_WAIT_H
#define BASE_WAIT_H

#include "base/core_share.h"
#include "base/doorbell.h"

/* Starts zeroed. */
struct waiter {
    uint32_t pauses;
    bool is_drowsy; /* it has stopped spinning and yielding */
    int64_t began;  /* 0 until the first look at the clock */
    int64_t yielded_at;
    uint64_t slept_through; /* identifies the doorbells of the last sleep, if none rang */
};

/* True on the slow path, which is the time to listen, and to look at deadlines and other work. */
bool waiter_pause(struct waiter *waiter);

void waiter_wake_up(const struct waiter *waiter);

/* After progress, and at the end of the wait. */
static inline void waiter_reset(struct waiter *waiter)
{
    if (waiter->is_drowsy)
        waiter_wake_up(waiter);
    *waiter = (struct waiter){0};
}

/* Whether this thread sleeps at its next pause. If not, the next two do nothing. */
bool waiter_is_listening(void);

/* Before a look at what the doorbell announces. */
void waiter_listen(struct doorbell *bell);

/* Bounds the next sleep. */
void waiter_look_within(int64_t duration);

/* For a look on the slow path that also serves something which rings no doorbell. The next pause is
 * then short, and leads to the slow path again. */
void waiter_stay_awake(void);

/* Turns listening off for a look at other threads' work, or back on. Returns what it was. */
bool waiter_set_listening(bool is_listening);

/* What a piece of work that never blocks says after a turn, unless it fails with an error code. */
enum progress { PROGRESS_DONE = 0, PROGRESS_MOVED, PROGRESS_STUCK };

#endif
