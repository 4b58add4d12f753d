#include "base/wait.h"

#include "base/arithmetic.h"
#include "base/hash.h"

#define SPIN_TIME (50 * MICROSECOND) /* between yields; about what it takes to wake a peer */
#define FIRST_SLEEP MILLISECOND      /* see doorbell.h */
#define MAX_SLEEP (80 * MILLISECOND)
#define MIN_NAP (20 * MICROSECOND) /* a nap is a sleep with no doorbell */

enum {
    SPINS_A_LOOK_AT_THE_CLOCK = 32,
    MAX_YIELDS = 256,   /* on a shared core */
    YIELDS_A_CHECK = 4, /* of deadlines and other work, whose code is cold after a switch */
    WAIT_PER_SLEEP = 32,
};

static _Thread_local struct sleeper {
    struct core_share core;
    bool is_listening;
    bool stays_awake;
    int64_t look_within;
    struct doorbell_set doorbells;
} sleeper;

/* ---- Asleep ---- */

bool waiter_is_listening(void)
{
    return sleeper.is_listening;
}

bool waiter_set_listening(bool is_listening)
{
    bool was_listening = sleeper.is_listening;

    sleeper.is_listening = is_listening;
    return was_listening;
}

void waiter_look_within(int64_t duration)
{
    if (sleeper.is_listening)
        sleeper.look_within = MIN(sleeper.look_within, duration);
}

void waiter_listen(struct doorbell *bell)
{
    if (sleeper.is_listening)
        doorbell_listen(&sleeper.doorbells, bell);
}

void waiter_wake_up(const struct waiter *waiter)
{
    sleeper.is_listening = false;
    core_share_note_wait(&sleeper.core, clock_now() - waiter->began);
}

static bool begin_listening(struct waiter *waiter)
{
    waiter->is_drowsy = sleeper.is_listening = true;
    sleeper.look_within = MAX_SLEEP;
    sleeper.doorbells.count = 0;
    return true;
}

static uint64_t identify(const struct doorbell_set *set)
{
    uint64_t hash = 0;

    for (int i = 0; i < set->count; i++)
        hash = hash_add(hash_add(hash, (uintptr_t)set->bells[i]), set->words[i]);
    return hash;
}

/* After a ring the caller first looks without listening, since the wait is most likely over, and a
 * doorbell that is left listened to costs its next ringer a system call. */
static bool fall_asleep(struct waiter *waiter)
{
    const struct doorbell_set *doorbells = &sleeper.doorbells;
    uint64_t identity = identify(doorbells);
    int64_t share = (clock_now() - waiter->began) / WAIT_PER_SLEEP;
    int64_t duration = identity == waiter->slept_through ? MAX(share, FIRST_SLEEP) : FIRST_SLEEP;

    if (sleeper.look_within <= 0)
        return begin_listening(waiter);
    if (!doorbells->count) {
        clock_sleep(MIN(CLAMP(share, MIN_NAP, FIRST_SLEEP), sleeper.look_within));
        return begin_listening(waiter);
    }
    if (doorbell_sleep(doorbells, MIN(duration, sleeper.look_within)))
        return sleeper.is_listening = false;
    waiter->slept_through = identity;
    return begin_listening(waiter);
}

/* ---- Awake ---- */

static bool take_turns(struct waiter *waiter, struct core_share *core)
{
    int64_t now = clock_now();

    waiter->began = waiter->began ?: now;
    if (++waiter->pauses > MAX_YIELDS || !core_share_yield(core, now))
        return begin_listening(waiter);
    return waiter->pauses % YIELDS_A_CHECK == 0;
}

static bool spin(struct waiter *waiter, struct core_share *core)
{
    cpu_relax();
    if (++waiter->pauses % SPINS_A_LOOK_AT_THE_CLOCK)
        return false;

    int64_t now = clock_now();
    waiter->began = waiter->began ?: now;
    if (now - MAX(waiter->began, waiter->yielded_at) < SPIN_TIME)
        return false;
    if (now - waiter->began > core_share_patience(core) || !core_share_yield(core, now))
        return begin_listening(waiter);
    waiter->yielded_at = now;
    waiter->pauses = 0;
    return true;
}

void waiter_stay_awake(void)
{
    sleeper.stays_awake = true;
}

/* Where a thread would sleep instead of yielding, this one spins; but never against other waiters.
 */
static bool stay_awake(struct waiter *waiter, struct core_share *core)
{
    int64_t now = clock_now();

    sleeper.stays_awake = sleeper.is_listening = waiter->is_drowsy = false;
    if (!core_share_lets_spin(core)) {
        if (!core_share_yield(core, now))
            sched_yield();
    } else if (now - waiter->yielded_at >= SPIN_TIME) {
        core_share_yield(core, now);
        waiter->yielded_at = now;
    }
    return true;
}

bool waiter_pause(struct waiter *waiter)
{
    struct core_share *core = &sleeper.core;

    if (sleeper.stays_awake)
        return stay_awake(waiter, core);
    if (waiter->is_drowsy)
        return sleeper.is_listening ? fall_asleep(waiter) : begin_listening(waiter);
    return core_share_lets_spin(core) ? spin(waiter, core) : take_turns(waiter, core);
}
