/* What a split costs. It forks some ranks, in blocks on pretended hosts. They split one parent many
 * times, all with one colour, use each part once and keep them all. It prints the median time of a
 * split on its slowest rank; and the worst rank's gain in threads, descriptors and resident memory,
 * and its CPU time while it then does nothing.
 *
 *     split_cost RANKS HOSTS [SPLITS]
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/fail.h"
#include "harness/forks.h"
#include "harness/timing.h"
#include "lcal_ext.h"

enum { THREADS, DESCRIPTORS, RSS, IDLE_PERCENT, FIGURES };
enum { USUAL_SPLITS = 200, IDLE_SECONDS = 2 };

struct plan {
    int hosts;
    int splits;
};

static void take_figures(double figures[FIGURES])
{
    forks_barrier();
    figures[THREADS] = forks_threads();
    figures[DESCRIPTORS] = forks_descriptors();
    figures[RSS] = forks_memory().rss;
}

/* Within a second of a communicator's last call, the ranks compare their calls. Then it is idle. */
static double idle_percent(void)
{
    sleep(1);
    forks_barrier();
    double start = timing_microseconds(), cpu = timing_cpu_microseconds();

    sleep(IDLE_SECONDS);
    return 100 * (timing_cpu_microseconds() - cpu) / (timing_microseconds() - start);
}

/* The salt keeps one communicator's sum from passing for another's. */
static void use(LcalCommPtr comm, int rank, int ranks, int64_t salt, const char *name)
{
    int64_t own = salt + rank, sum = -1;

    if (LcclAllReduce(&own, &sum, 1, HCCL_DATA_TYPE_INT64, HCCL_REDUCE_SUM, comm, NULL) != 0)
        fail(EXIT_FAILURE, "AllReduce on %s failed: %s", name, LcalGetLastError());
    if (sum != salt * ranks + ranks * (ranks - 1) / 2)
        fail(EXIT_FAILURE, "rank %d has a wrong sum on %s", rank, name);
}

static void keep_worst(LcalCommPtr comm, double *values, int count)
{
    fail_on_error(
        LcclAllReduce(values, values, count, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_MAX, comm, NULL),
        "agreeing with the other ranks");
}

/* The time of a large AllReduce on the part over that on its parent, in alternating rounds. */
static double compare_large_calls(LcalCommPtr parent, LcalCommPtr part)
{
    enum { COUNT = 4 << 20, ROUNDS = 15 };
    float *data = fail_on_null(calloc(COUNT, sizeof(*data)), COUNT * sizeof(*data));
    double times[2][ROUNDS];

    for (int call = 0; call < 2 * ROUNDS; call++) {
        forks_barrier();
        double start = timing_microseconds();

        fail_on_error(LcclAllReduce(data, data, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM,
                                    call % 2 ? part : parent, NULL),
                      "a large AllReduce");
        times[call % 2][call / 2] = timing_microseconds() - start;
    }
    free(data);
    keep_worst(parent, times[0], ROUNDS);
    keep_worst(parent, times[1], ROUNDS);
    return timing_median(times[1], ROUNDS) / timing_median(times[0], ROUNDS);
}

static void run_rank(int rank, int ranks, void *argument)
{
    const struct plan *plan = argument;
    int splits = plan->splits;
    LcalCommPtr parent;
    LcalCommPtr *parts = fail_on_null(calloc(splits, sizeof(*parts)), splits * sizeof(*parts));
    double *times = fail_on_null(calloc(splits, sizeof(*times)), splits * sizeof(*times));
    double before[FIGURES] = {0}, gain[FIGURES] = {0};
    char name[48];

    snprintf(name, sizeof(name), "pretended-%d", rank * plan->hosts / ranks);
    setenv("LCCL_HOSTID", name, 1);
    fail_on_error(LcalCommInitRankLocal(ranks, rank, &parent), "init");
    use(parent, rank, ranks, 0, "the parent");
    take_figures(before);
    for (int i = 0; i < splits; i++) {
        snprintf(name, sizeof(name), "split %d of %d", i + 1, splits);
        forks_barrier();
        double start = timing_microseconds();

        fail_on_error(LcalCommSplit(parent, 0, rank, &parts[i]), name);
        times[i] = timing_microseconds() - start;
        use(parts[i], rank, ranks, i + 1, name);
    }
    take_figures(gain);
    for (int i = 0; i < FIGURES; i++)
        gain[i] -= before[i];
    gain[IDLE_PERCENT] = idle_percent();
    forks_barrier();
    keep_worst(parent, times, splits);
    keep_worst(parent, gain, FIGURES);
    if (rank == 0)
        printf("ranks %d, hosts %d, splits %d: %.1f us a split; added %.0f threads, "
               "%.0f descriptors, %.1f MiB resident (RSS); idle at %.2f%% of a core\n",
               ranks, plan->hosts, splits, timing_median(times, splits), gain[THREADS],
               gain[DESCRIPTORS], gain[RSS], gain[IDLE_PERCENT]);

    double slowdown = compare_large_calls(parent, parts[0]);
    if (rank == 0)
        printf("an AllReduce of 16 MiB takes a part %.2f times as long as its parent\n", slowdown);
    fflush(stdout);
    for (int i = 0; i < splits; i++)
        fail_on_error(LcclCommDestroy(parts[i]), "destroying a part");
    fail_on_error(LcclCommDestroy(parent), "destroying the parent");
    free(times);
    free(parts);
}

int main(int argc, char **argv)
{
    int ranks = argc > 1 ? atoi(argv[1]) : 0;
    struct plan plan = {argc > 2 ? atoi(argv[2]) : 0, argc > 3 ? atoi(argv[3]) : USUAL_SPLITS};

    if (plan.hosts < 1 || ranks < plan.hosts || ranks > FORKS_MAX_RANKS || plan.splits < 1 ||
        argc > 4)
        fail(EXIT_USAGE, "give RANKS HOSTS [SPLITS], with 1 to %d ranks and at least one a host",
             FORKS_MAX_RANKS);
    return forks_run(ranks, run_rank, &plan);
}
