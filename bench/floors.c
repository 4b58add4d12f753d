/*
 * What the hardware allows: a cache line's round trip between two cores, and one core's memcpy of
 * each size given in bytes. Prints JSON, in microseconds.
 */
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/fail.h"
#include "harness/timing.h"

enum { ROUNDS = 9, TRIPS = 10000, BYTES_A_ROUND = 4 << 20, PAGE = 4096 };

static alignas(128) atomic_long ball;

/* Relaxed: the count is all that passes between the threads. */
static void return_ball(long count)
{
    while (atomic_load_explicit(&ball, memory_order_relaxed) != count)
        continue;
    atomic_store_explicit(&ball, count + 1, memory_order_relaxed);
}

static void *play_partner(void *cpu)
{
    timing_bind(*(int *)cpu);
    for (long trip = 0; trip < ROUNDS * TRIPS; trip++)
        return_ball(2 * trip + 1);
    return NULL;
}

static double time_round_trip(int cpu, int other_cpu)
{
    double times[ROUNDS];
    pthread_t partner;

    timing_bind(cpu);
    if (pthread_create(&partner, NULL, play_partner, &other_cpu) != 0)
        fail(EXIT_FAILURE, "cannot start a thread");
    for (long round = 0; round < ROUNDS; round++) {
        double start = timing_microseconds();

        for (long trip = round * TRIPS; trip < (round + 1) * TRIPS; trip++)
            return_ball(2 * trip);
        times[round] = (timing_microseconds() - start) / TRIPS;
    }
    pthread_join(partner, NULL);
    return timing_median(times, ROUNDS);
}

/* On AMD, libc's memcpy is many times slower between neighbouring blocks from malloc. */
static char *allocate_pages(size_t bytes)
{
    return memset(fail_on_null(aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE), bytes), 1, bytes);
}

static double time_memcpy(size_t bytes)
{
    static void *(*const volatile copy)(void *, const void *, size_t) = memcpy; /* never elided */
    char *from = allocate_pages(bytes);
    char *to = allocate_pages(bytes);
    size_t copies = 1 + BYTES_A_ROUND / bytes;
    double times[ROUNDS];

    for (int round = 0; round < ROUNDS; round++) {
        double start = timing_microseconds();

        for (size_t i = 0; i < copies; i++)
            copy(to, from, bytes);
        times[round] = (timing_microseconds() - start) / (double)copies;
    }
    free(from);
    free(to);
    return timing_median(times, ROUNDS);
}

static long long parse_number(const char *text, long long least)
{
    char *end;
    long long number = strtoll(text, &end, 10);

    if (end == text || *end || number < least)
        fail(EXIT_USAGE, "'%s' is not a whole number from %lld", text, least);
    return number;
}

int main(int argc, char **argv)
{
    int cpu;
    int other_cpu;

    if (argc < 3)
        fail(EXIT_USAGE, "give two CPUs, then the sizes to copy");
    cpu = (int)parse_number(argv[1], 0);
    other_cpu = (int)parse_number(argv[2], 0);
    if (cpu == other_cpu)
        fail(EXIT_USAGE, "a round trip needs two different CPUs");
    printf("{\"round_trip_us\": %g, \"memcpy_us\": [", time_round_trip(cpu, other_cpu));
    for (int i = 3; i < argc; i++)
        printf("%s%g", i > 3 ? ", " : "", time_memcpy(parse_number(argv[i], 1)));
    printf("]}\n");
    return EXIT_SUCCESS;
}
