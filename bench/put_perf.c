/*
 * Puts within a host, beside what the hardware allows. Two threads are the ranks, on the first two
 * CPUs that the process may use. The contenders take turns, and each figure is a median.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/fail.h"
#include "harness/timing.h"
#include "lcal_shmem.h"

enum { ROUNDS = 101, TRIPS = 2000, COPIES = 4, LARGE = 16 << 20, PAGE = 4096 };

enum contender { ONE_LINE, TWO_LINES, PUT_SIGNAL, MEMCPY, PUT, CONTENDERS };

/* How far a line travels depends on its address, so every round takes a new one. */
struct court {
    _Alignas(PAGE) uint64_t signal;
    uint64_t payload;
};

struct player {
    int rank;
    LcalCommPtr comm;
    struct court *courts;
    char *source;
    char *target;
    uint64_t count;
    double times[CONTENDERS][ROUNDS];
};

#define CALL(call) ((code = (call)) ? fail_on_error(code, #call) : (void)0)

static void *copy_of(const struct player *self, void *symmetric, int rank)
{
    void *mapped;

    fail_on_error(LcalSymPtr(self->comm, symmetric, rank, &mapped), "LcalSymPtr");
    if (!mapped)
        fail(EXIT_USAGE, "the peer's window is not mapped; unset LCCL_BACKEND");
    return mapped;
}

static void bounce_bare(struct player *self, _Atomic uint64_t *in, _Atomic uint64_t *out)
{
    for (uint64_t end = self->count + 2 * TRIPS, count = self->count; count < end; count += 2) {
        if (self->rank == 0)
            atomic_store_explicit(out, count + 1, memory_order_release);
        while (atomic_load_explicit(in, memory_order_acquire) != count + 2 - self->rank)
            continue;
        if (self->rank == 1)
            atomic_store_explicit(out, count + 2, memory_order_release);
    }
}

static void bounce_puts(struct player *self, struct court *court)
{
    int code;

    for (uint64_t end = self->count + TRIPS, count = self->count + 1; count <= end; count++) {
        if (self->rank == 1)
            CALL(LcclWaitSignal(&court->signal, LCAL_CMP_EQ, count, self->comm, NULL));
        CALL(LcclPutSignal(&court->payload, &count, sizeof(count), &court->signal, count,
                           LCAL_SIGNAL_SET, !self->rank, self->comm, NULL));
        if (self->rank == 0)
            CALL(LcclWaitSignal(&court->signal, LCAL_CMP_EQ, count, self->comm, NULL));
    }
}

/* Returns how many times the thing was done. */
static int play(struct player *self, enum contender contender, struct court *court)
{
    static void *(*const volatile copy)(void *, const void *, size_t) = memcpy; /* never elided */
    int code;

    if (contender == ONE_LINE)
        bounce_bare(self, copy_of(self, court, 0), copy_of(self, court, 0));
    if (contender == TWO_LINES)
        bounce_bare(self, copy_of(self, court, self->rank), copy_of(self, court, !self->rank));
    if (contender == PUT_SIGNAL)
        bounce_puts(self, court);
    self->count += 2 * TRIPS;
    if (contender < MEMCPY)
        return TRIPS;
    for (int i = 0; i < COPIES && self->rank == 0; i++) {
        if (contender == MEMCPY)
            copy(copy_of(self, self->target, 1), self->source, LARGE);
        else
            CALL(LcclPut(self->target, self->source, LARGE, 1, self->comm, NULL));
    }
    return COPIES;
}

static void bind_to_nth(int index)
{
    cpu_set_t set;
    int cpu = 0;

    if (sched_getaffinity(0, sizeof(set), &set) != 0 || CPU_COUNT(&set) < 2)
        fail(EXIT_USAGE, "a round trip needs two CPUs");
    while (!CPU_ISSET(cpu, &set) || index-- > 0)
        cpu++;
    timing_bind(cpu);
}

static void *run(void *player)
{
    struct player *self = player;
    int code;

    bind_to_nth(self->rank);
    CALL(LcalCommInitThread(self->rank, 2, "put_perf", &self->comm));
    CALL(LcalSymMalloc(self->comm, ROUNDS * sizeof(struct court), (void **)&self->courts));
    CALL(LcalSymMalloc(self->comm, LARGE, (void **)&self->target));
    self->source = memset(fail_on_null(aligned_alloc(PAGE, LARGE), LARGE), 1, LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        for (enum contender contender = 0; contender < CONTENDERS; contender++) {
            CALL(LcclBarrier(self->comm, NULL));
            double start = timing_microseconds();
            int repeats = play(self, contender, &self->courts[round]);

            self->times[contender][round] = (timing_microseconds() - start) / repeats;
        }
    }
    free(self->source);
    CALL(LcclBarrier(self->comm, NULL));
    CALL(LcclCommDestroy(self->comm));
    return NULL;
}

int main(int argc, char **argv)
{
    static struct player players[2] = {{.rank = 0}, {.rank = 1}};
    double median[CONTENDERS];
    pthread_t partner;

    if (argc > 1)
        fail(EXIT_USAGE, "'%s' is one argument too many; choose the two CPUs with taskset",
             argv[1]);
    if (pthread_create(&partner, NULL, run, &players[1]) != 0)
        fail(EXIT_FAILURE, "cannot start a thread");
    run(&players[0]);
    pthread_join(partner, NULL);
    for (enum contender contender = 0; contender < CONTENDERS; contender++)
        median[contender] = timing_median(players[0].times[contender], ROUNDS);
    printf("round trip, one bare cache line        %7.1f ns\n", median[ONE_LINE] * 1e3);
    printf("round trip, a bare line each way       %7.1f ns\n", median[TWO_LINES] * 1e3);
    printf("round trip, 8-byte put with signal     %7.1f ns    %.2f and %.2f times those\n",
           median[PUT_SIGNAL] * 1e3, median[PUT_SIGNAL] / median[ONE_LINE],
           median[PUT_SIGNAL] / median[TWO_LINES]);
    printf("16 MiB memcpy                          %7.1f GB/s\n", LARGE / median[MEMCPY] / 1e3);
    printf("16 MiB put                             %7.1f GB/s  %.0f%% of that\n",
           LARGE / median[PUT] / 1e3, 100 * median[MEMCPY] / median[PUT]);
    return EXIT_SUCCESS;
}
