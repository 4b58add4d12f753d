#include "base/core_share.h"

#include <sys/resource.h>

#include "base/arithmetic.h"

#define FIRST_PATIENCE (4 * MILLISECOND)
#define MIN_PATIENCE (250 * MICROSECOND)
#define MAX_PATIENCE (8 * MILLISECOND) /* after so long, waking up is a small part of a wait */
#define CROWDED_PATIENCE (100 * MICROSECOND) /* a quota is used up by spinning too */
#define LONG_YIELD MILLISECOND               /* a scheduler's slice is longer */
#define TIME_WITHOUT_YIELDS (32 * MILLISECOND)

enum { MAX_EVIDENCE = 4, FIRST_GUESS = 2, YIELDS_A_COUNT = 64 };
enum { STARVED_SHARE = 16, STARVED_TURNS = 4 };

static atomic_int crowded_communicators;
static atomic_int ranks_a_core = 1; /* in the latest of them */
atomic_bool spinning_pays;

void core_share_count_crowded(double crowding, int change)
{
    if (crowding <= 1)
        return;
    crowded_communicators += change;
    if (change > 0)
        ranks_a_core = (int)crowding + 1;
}

static bool has_other_waiters(const struct core_share *core)
{
    return core->evidence + (crowded_communicators ? FIRST_GUESS : -FIRST_GUESS) > 0;
}

bool core_share_lets_spin(const struct core_share *core)
{
    bool pays = !has_other_waiters(core);

    if (spinning_pays != pays)
        spinning_pays = pays;
    return pays;
}

/* The kernel counts a yield that ran another thread as an involuntary switch. */
static void weigh_yields(struct core_share *core)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    bool ran_others = 4 * (usage.ru_nivcsw - core->switches) >= core->yields;
    core->evidence = CLAMP(core->evidence + (ran_others ? 1 : -1), -MAX_EVIDENCE, MAX_EVIDENCE);
    core->switches = usage.ru_nivcsw;
    core->yields = 0;
}

static int64_t thread_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Among many ranks a yield is long if they all have work, and that is no reason to sleep. But then
 * this thread has its share of the core too. Beside a busy thread it gets next to nothing. */
static bool is_starved(struct core_share *core, int64_t yield_time)
{
    int64_t used = thread_time() - core->used;

    core->used += used;
    core->starved_turns =
        used * ranks_a_core * STARVED_SHARE < yield_time ? core->starved_turns + 1 : 0;
    return core->starved_turns >= STARVED_TURNS;
}

bool core_share_yield(struct core_share *core, int64_t now)
{
    if (now < core->yields_resume_at)
        return false;
    if (core->yields_resume_at) {
        core->yields_resume_at = 0;
        core->used = thread_time();
    }
    sched_yield();

    int64_t after = clock_now();
    if (after - now > LONG_YIELD) {
        if (!has_other_waiters(core) || is_starved(core, after - now))
            core->yields_resume_at = after + TIME_WITHOUT_YIELDS;
        core->evidence /= 2;
    } else if (++core->yields >= (has_other_waiters(core) ? YIELDS_A_COUNT : 1)) {
        weigh_yields(core);
    }
    return true;
}

int64_t core_share_patience(const struct core_share *core)
{
    return crowded_communicators ? CROWDED_PATIENCE : core->patience ?: FIRST_PATIENCE;
}

void core_share_note_wait(struct core_share *core, int64_t duration)
{
    int64_t halved = MAX((core->patience ?: FIRST_PATIENCE) / 2, MIN_PATIENCE);

    core->patience =
        duration < MAX_PATIENCE ? CLAMP(2 * duration, FIRST_PATIENCE, MAX_PATIENCE) : halved;
}
