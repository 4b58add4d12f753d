#include "base/wait.h"

#include <sched.h>

#include "base/arithmetic.h"
#include "base/clock.h"

enum {
    SPINS = 1024,         /* some tens of microseconds */
    YIELDS = 16384,       /* some milliseconds, if nobody else wants the core */
    CROWDED_YIELDS = 256, /* fewer, because they use up a CPU quota */
    YIELDS_A_CHECK = 4,   /* of deadlines and other work, whose code is cold after a switch */
};

atomic_int crowded_communicators;

void wait_count_crowded(int change)
{
    crowded_communicators += change;
}

/* Nobody wakes a sleeper, so that posting a message never costs a fence or a system call. Instead
 * each nap is a small share of the wait so far, which bounds how much longer it makes that wait. */
static void nap(struct waiter *waiter)
{
    int64_t now = clock_now();

    if (!waiter->sleeping_since)
        waiter->sleeping_since = now;
    clock_sleep(CLAMP((now - waiter->sleeping_since) / 32, 20 * MICROSECOND, MILLISECOND));
}

bool waiter_pause(struct waiter *waiter)
{
    bool crowded = atomic_load_explicit(&crowded_communicators, memory_order_relaxed);

    if (!crowded && waiter->pauses < SPINS) {
        waiter->pauses++;
        wait_relax();
        return false;
    }
    if (waiter->pauses < (crowded ? CROWDED_YIELDS : SPINS + YIELDS)) {
        sched_yield();
        return ++waiter->pauses % YIELDS_A_CHECK == 0;
    }
    nap(waiter);
    return true;
}
