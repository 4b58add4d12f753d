/* What a wait costs, beside MPI in alternating rounds. Rank 1 computes for a delay while rank 0
 * waits for it in an AllReduce of 8 bytes. It prints the median time from rank 1's arrival until
 * both have left, and the CPU time of all rank 0's threads as a share of its waits. The ranks must
 * be on one host, because they compare their clocks.
 *
 *     mpirun -np 2 --bind-to core wait_cost [--stream] [DELAY_MS]...
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/fail.h"
#include "harness/timing.h"
#include "lcal_ext.h"
#include "lcal_mpi.h"

enum side { OURS, THEIRS, SIDES };
enum { WAITER, LATE, RANKS };
enum { ARRIVED, LEFT, WAITED, CPU, MARKS };
enum { MOST_ROUNDS = 501, WARMUP_ROUNDS = 20, MS_A_DELAY = 2000, LONGEST_DELAY_MS = 600000 };

struct rank {
    int rank;
    LcalCommPtr comm;
    aclrtStream stream; /* null without --stream */
    int64_t calls;
};

/* MPI ends the job by itself on an error. */
static void all_reduce(struct rank *self, enum side side)
{
    int64_t own = ++self->calls + self->rank, sum = 0;

    if (side == THEIRS) {
        MPI_Allreduce(&own, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    } else {
        fail_on_error(LcclAllReduce(&own, &sum, 1, HCCL_DATA_TYPE_INT64, HCCL_REDUCE_SUM,
                                    self->comm, self->stream),
                      "LcclAllReduce");
        if (self->stream)
            fail_on_error(aclrtSynchronizeStream(self->stream), "aclrtSynchronizeStream");
    }
    if (sum != 2 * self->calls + 1)
        fail(EXIT_FAILURE, "rank %d has a wrong sum", self->rank);
}

/* Gives both ranks the same marks, in microseconds. */
static void run_round(struct rank *self, enum side side, double delay_ms, double marks[MARKS])
{
    double own[MARKS] = {0};

    MPI_Barrier(MPI_COMM_WORLD);
    double start = timing_microseconds(), cpu = timing_cpu_microseconds();

    if (self->rank == LATE) {
        do
            own[ARRIVED] = timing_microseconds();
        while (own[ARRIVED] < start + delay_ms * 1e3);
    }
    all_reduce(self, side);
    own[LEFT] = timing_microseconds();
    if (self->rank == WAITER) {
        own[CPU] = timing_cpu_microseconds() - cpu;
        own[WAITED] = timing_microseconds() - start;
    }
    MPI_Allreduce(own, marks, MARKS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

static void measure(struct rank *self, double delay_ms)
{
    double times[SIDES][MOST_ROUNDS], waited[SIDES] = {0}, cpu[SIDES] = {0}, marks[MARKS];
    double end = timing_microseconds() + MS_A_DELAY * 1e3;
    int rounds = 0;

    MPI_Bcast(&end, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    do {
        for (enum side side = 0; side < SIDES; side++) {
            run_round(self, side, delay_ms, marks);
            times[side][rounds] = marks[LEFT] - marks[ARRIVED];
            waited[side] += marks[WAITED];
            cpu[side] += marks[CPU];
        }
    } while (++rounds < MOST_ROUNDS && marks[LEFT] + SIDES * delay_ms * 1e3 < end);

    double ours = timing_median(times[OURS], rounds), theirs = timing_median(times[THEIRS], rounds);

    if (self->rank == 0)
        printf("%10g %7d %10.2f %10.2f %10.2f %9.1f%% %9.1f%%\n", delay_ms, rounds, ours, theirs,
               ours / theirs, 100 * cpu[OURS] / waited[OURS], 100 * cpu[THEIRS] / waited[THEIRS]);
    fflush(stdout);
}

static double parse_delay(const char *text)
{
    char *end;
    double delay = strtod(text, &end);

    if (*end || !(delay > 0 && delay <= LONGEST_DELAY_MS))
        fail(EXIT_USAGE, "'%s' is neither --stream nor a delay above 0 and up to %d ms", text,
             LONGEST_DELAY_MS);
    return delay;
}

static void connect_ranks(struct rank *self)
{
    MPI_Comm host;
    int ranks, neighbours;

    MPI_Comm_rank(MPI_COMM_WORLD, &self->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    if (ranks != RANKS || neighbours != RANKS)
        fail(EXIT_USAGE, "it needs two ranks on one host: use mpirun -np 2 --bind-to core");
    fail_on_error(LcalCommInitMpi(MPI_COMM_WORLD, &self->comm), "init");
}

int main(int argc, char **argv)
{
    static const double usual[] = {0.3, 1, 3, 10, 30, 150};
    double *given = fail_on_null(calloc(argc, sizeof(*given)), argc * sizeof(*given));
    size_t count = 0;
    bool stream = false;
    struct rank self = {0};

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--stream") == 0)
            stream = true;
        else
            given[count++] = parse_delay(argv[i]);
    }
    MPI_Init(NULL, NULL);
    connect_ranks(&self);
    if (stream)
        fail_on_error(aclrtCreateStream(&self.stream), "aclrtCreateStream");
    for (int round = 0; round < WARMUP_ROUNDS; round++)
        for (enum side side = 0; side < SIDES; side++)
            run_round(&self, side, 0, (double[MARKS]){0});
    if (self.rank == 0)
        printf("%10s %7s %10s %10s %10s %10s %10s\n", "delay, ms", "rounds", "LCCL, us", "MPI, us",
               "LCCL/MPI", "LCCL's CPU", "MPI's CPU");
    for (size_t i = 0; i < (count ? count : sizeof(usual) / sizeof(*usual)); i++)
        measure(&self, count ? given[i] : usual[i]);
    if (stream)
        fail_on_error(aclrtDestroyStream(self.stream), "aclrtDestroyStream");
    fail_on_error(LcclCommDestroy(self.comm), "LcclCommDestroy");
    MPI_Finalize();
    free(given);
    return EXIT_SUCCESS;
}
