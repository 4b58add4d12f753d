#include "straggler.h"

#include <stdlib.h>
#include <string.h>

enum { MIN_TIMES_LAST = 3 }; /* fewer make no habit */

struct sample {
    uint64_t call;
    int rank;
    uint32_t microseconds;
};

struct tally {
    int times_last;
    double microseconds;
};

static int compare_calls(const void *one, const void *other)
{
    uint64_t left = ((const struct sample *)one)->call;
    uint64_t right = ((const struct sample *)other)->call;

    return (left > right) - (left < right);
}

/* Several ranks may not have waited at all, as on a slow host. But if half did not, the call is one
 * like Gather, in which ranks that are on time do not wait either. */
static void judge_call(const struct sample *samples, int count, int size, struct tally *tallies)
{
    uint32_t delays[MAX_RANKS];
    uint32_t least = UINT32_MAX;
    double total = 0;
    int last_count = 0;

    if (count < size - 1 && 2 * count <= size)
        return;
    memset(delays, 0, size * sizeof(*delays));
    for (int i = 0; i < count; i++)
        delays[samples[i].rank] = samples[i].microseconds;
    for (int rank = 0; rank < size; rank++)
        least = MIN(least, delays[rank]);
    for (int rank = 0; rank < size; rank++) {
        last_count += delays[rank] == least;
        total += delays[rank] - least;
    }

    double lead = total / MAX(size - last_count, 1);
    for (int rank = 0; lead >= MIN_DELAY_MICROSECONDS && rank < size; rank++) {
        if (delays[rank] == least) {
            tallies[rank].times_last++;
            tallies[rank].microseconds += lead;
        }
    }
}

static int gather_samples(const struct communicator *communicator, uint64_t first, uint64_t last,
                          struct sample *samples)
{
    int count = 0;

    for (int rank = 0; rank < communicator->size; rank++) {
        const struct comm_record *record = communicator->ranks[rank].record;

        for (int i = 0; i < record->delay_count; i++) {
            struct delay delay = record_delays(record)[i];
            uint64_t call = delay_call(delay, record->begun);

            if (call >= first && call <= last)
                samples[count++] = (struct sample){call, rank, delay.microseconds};
        }
    }
    qsort(samples, count, sizeof(*samples), compare_calls);
    return count;
}

static bool is_worse(const struct tally *one, const struct tally *other)
{
    return one->times_last == other->times_last ? one->microseconds > other->microseconds
                                                : one->times_last > other->times_last;
}

bool straggler_find(const struct communicator *communicator, struct straggler *straggler)
{
    int size = communicator->size;
    uint64_t first = 1;
    uint64_t last = UINT64_MAX;
    size_t delay_count = 0;

    for (int rank = 0; rank < size; rank++) {
        const struct comm_record *record = communicator->ranks[rank].record;

        if (!record)
            return false;
        first = MAX(first, record->delays_from);
        last = MIN(last, record->finished);
        delay_count += record->delay_count;
    }

    struct sample *samples = census_allocate(delay_count, sizeof(*samples));
    struct tally *tallies = census_allocate(size, sizeof(*tallies));
    int count = gather_samples(communicator, first, last, samples);
    int worst = 0;

    for (int begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && samples[end].call == samples[begin].call)
            end++;
        judge_call(samples + begin, end - begin, size, tallies);
    }
    for (int rank = 1; rank < size; rank++)
        worst = is_worse(&tallies[rank], &tallies[worst]) ? rank : worst;
    *straggler =
        (struct straggler){worst, last - first + 1, tallies[worst].times_last,
                           tallies[worst].microseconds / 1e6 / MAX(tallies[worst].times_last, 1)};
    free(tallies);
    free(samples);
    return straggler->times_last >= MIN_TIMES_LAST;
}
