#include "base/doorbell.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"

/* futex_waitv came with Linux 5.16, so older headers lack these. */
enum { SYSCALL_FUTEX_WAITV = 449, FUTEX_OF_32_BITS = 2 };

struct futex_entry {
    uint64_t value;
    uint64_t address;
    uint32_t flags;
    uint32_t reserved;
};

/* Where a thread can sleep on only one doorbell, it looks at the others this often. */
#define POLL_INTERVAL MILLISECOND

void doorbell_wake(struct doorbell *bell)
{
    uint32_t word = bell->word;

    if (word & DOORBELL_LISTENED && atomic_compare_exchange_strong(&bell->word, &word, word + 1))
        syscall(SYS_futex, &bell->word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void doorbell_listen(struct doorbell_set *set, struct doorbell *bell)
{
    for (int i = 0; i < set->count; i++)
        if (set->bells[i] == bell)
            return;
    if (set->count == MAX_DOORBELLS)
        return;
    set->bells[set->count] = bell;
    set->words[set->count++] = atomic_fetch_or(&bell->word, DOORBELL_LISTENED) | DOORBELL_LISTENED;
}

static long sleep_on_last(const struct doorbell_set *set, int64_t duration)
{
    struct timespec span = clock_timespec(duration);
    int last = set->count - 1;

    return syscall(SYS_futex, set->bells[last], FUTEX_WAIT, set->words[last], &span, NULL, 0);
}

static long sleep_on_all(const struct doorbell_set *set, int64_t duration)
{
    struct timespec end = clock_timespec(clock_now() + duration);
    struct futex_entry entries[MAX_DOORBELLS];

    for (int i = 0; i < set->count; i++)
        entries[i] =
            (struct futex_entry){set->words[i], (uintptr_t)set->bells[i], FUTEX_OF_32_BITS};

    long result = syscall(SYSCALL_FUTEX_WAITV, entries, set->count, 0, &end, CLOCK_MONOTONIC);
    if (result < 0 && (errno == ENOSYS || errno == EPERM))
        return sleep_on_last(set, MIN(duration, POLL_INTERVAL));
    return result;
}

bool doorbell_sleep(const struct doorbell_set *set, int64_t duration)
{
    long result = set->count == 1 ? sleep_on_last(set, duration) : sleep_on_all(set, duration);

    return result >= 0 || errno != ETIMEDOUT;
}
