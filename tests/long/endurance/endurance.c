/* One long run, named by the first argument. Each line of output is a label and a figure. */
#include <stdio.h>
#include <stdlib.h>

#include "support/faults.h"
#include "support/hooks.h"
#include "support/packet_loss.h"

enum { MAX_BYTES = 1 << 20 };

static void report_delay(const char *label, int64_t since)
{
    dprintf(STDOUT_FILENO, "%s %.2f\n", label, (double)(clock_now() - since) / MILLISECOND);
}

/* A random call, whose result is checked if it succeeds. */
static int call_at_random(const struct rank *self, LcalCommPtr comm, uint64_t *common)
{
    uint64_t own = *common + self->rank;
    struct trial trial = trial_draw_with_shifts(common, &own, self->size, MAX_BYTES);

    return trial_attempt(trial, comm);
}

static void kill_self_at(int64_t moment)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec setting = {.it_value = clock_timespec(moment)};
    timer_t timer;

    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, TIMER_ABSTIME, &setting, NULL) == 0);
}

/* One kill in five is at a step of init, and the rest within 20 ms after it. */
static void suffer_a_kill(const struct rank *self)
{
    struct {
        _Atomic int64_t killed_at;
        atomic_int welcomes;
    } *shared = self->scratch;
    uint64_t state = *(const uint64_t *)self->argument;
    int victim = __builtin_ctzll(self->job->victims);
    enum init_step step = 1 + trial_random(&state) % (5 * (uint64_t)STEP_FINISHED);
    int64_t delay = (int64_t)(trial_random(&state) % (20 * MILLISECOND));
    LcalUniqueId id = rank_share_id(self, (int)(trial_random(&state) % self->size));
    LcalCommPtr comm;
    LcalCommPtr smaller;

    hooks.welcomes = &shared->welcomes;
    hooks.signalled_at = &shared->killed_at;
    if (self->rank == victim && step <= STEP_FINISHED) {
        AWAIT(shared->welcomes == self->size - 1);
        hooks_signal_at(step, SIGKILL);
    }
    int code = LcalCommInitRank(id, self->size, self->rank, &comm);
    if (self->rank == victim) {
        shared->killed_at = clock_now() + delay;
        kill_self_at(shared->killed_at);
    }
    while (!code)
        code = call_at_random(self, comm, &state);
    report_delay("ms_to_PEER_LOST", shared->killed_at);
    CHECK_BLAME(code, LCAL_ERROR_PEER_LOST, self, victim);
    if (!comm)
        return;
    CHECK_OK(LcalCommShrink(comm, &smaller));
    report_delay("ms_to_shrunk", shared->killed_at);
    CHECK_OK(faults_sum(smaller, SMALL));
    CHECK_OK(LcclCommDestroy(smaller));
    CHECK_OK(LcclCommDestroy(comm));
}

static void suffer_a_mismatch(const struct rank *self)
{
    _Atomic int64_t *called_at = self->scratch;
    uint64_t state = *(const uint64_t *)self->argument;
    int odd = (int)(trial_random(&state) % self->size);
    int64_t counts[2] = {1 << trial_random(&state) % 19, 3 << trial_random(&state) % 17};
    struct trial trial = {ALLREDUCE, counts[self->rank == odd], HCCL_DATA_TYPE_INT32};
    LcalCommPtr comm = rank_join(self);

    trial_prepare(&trial, comm);
    rank_barrier(self);
    if (self->rank == odd)
        *called_at = clock_now();
    AWAIT(*called_at);
    CHECK_BLAME(trial_call(&trial, NULL), LCAL_ERROR_MISMATCH, self, odd);
    report_delay("ms_to_MISMATCH", *called_at);
    CHECK_OK(LcclCommDestroy(comm));
    trial_free(&trial);
}

static bool repeat(void (*body)(const struct rank *), uint64_t first, uint64_t count)
{
    for (uint64_t seed = first; seed < first + count; seed++) {
        uint64_t state = seed;
        struct job job = {3 + (int)(trial_random(&state) % 3), seed % JOB_BACKENDS};

        job.victims = body == suffer_a_kill ? RANK_BIT(trial_random(&state) % job.size) : 0;
        job.argument = &state;
        if (!job_run(body, job)) {
            fprintf(stderr, "seed %d failed\n", (int)seed);
            return false;
        }
    }
    return true;
}

/* An outage that ends, and then one that does not. */
static void suffer_a_cut(const struct rank *self)
{
    _Atomic int64_t *cut_at = self->scratch;
    LcalCommPtr comm = faults_join(self);
    uint64_t state = 1;
    int code = 0;

    for (int call = 0; !code; call++) {
        if (call == 50 && self->rank == 2) {
            CHECK(loss_set(ALL_PACKETS));
            clock_sleep(10 * SECOND);
            CHECK(loss_end());
        }
        if (call == 100 && self->rank == 2) {
            CHECK(loss_set(ALL_PACKETS));
            *cut_at = clock_now();
        }
        code = call_at_random(self, comm, &state);
    }
    CHECK_ERROR(code, LCAL_ERROR_PEER_LOST, "cut off");
    CHECK_THAT(*cut_at, "the outage failed a call");
    report_delay("ms_from_cut_to_PEER_LOST", *cut_at);
    CHECK_OK(LcclCommDestroy(comm));
}

static void suffer_loss(const struct rank *self)
{
    enum { CALLS = 2000 };
    uint64_t state = 1;

    if (self->rank == 2)
        CHECK(loss_set(1));
    LcalCommPtr comm = faults_join(self);
    for (int call = 0; call < CALLS; call++)
        CHECK_OK(call_at_random(self, comm, &state));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(self->rank != 2 || loss_has_happened());
    dprintf(STDOUT_FILENO, "right_results_with_loss %d\n", CALLS);
}

static long resident_kib(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");

    CHECK(file && fgets(line, sizeof(line), file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* Each round makes the same calls, so that the first touches all the memory that they need. */
static void soak(const struct rank *self)
{
    enum { CALLS = 200, WARM_UP_ROUNDS = 20, SLACK_KIB = 4096 };
    int32_t seconds = *(const int *)self->argument;
    int64_t end = clock_now() + seconds * SECOND;
    LcalCommPtr comm = faults_join(self);
    int rounds = 0;
    long before = 0;

    for (int32_t more = 1; more; rounds++) {
        uint64_t state = 1;

        for (int call = 0; call < CALLS; call++)
            CHECK_OK(call_at_random(self, comm, &state));
        before = rounds == WARM_UP_ROUNDS ? resident_kib() : before;
        usleep(500 * 1000);
        more = clock_now() < end || !before;
        CHECK_OK(LcclBroadcast(&more, 1, HCCL_DATA_TYPE_INT32, 0, comm, NULL));
    }
    long growth = resident_kib() - before;
    dprintf(STDOUT_FILENO, "calls %d\nKiB_resident %ld\nKiB_grown %ld\n", rounds * CALLS, before,
            growth);
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(growth < SLACK_KIB);
}

int main(int argc, char **argv)
{
    const char *run = argc > 1 ? argv[1] : "";
    int first = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int count = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 1;
    struct job hosts = {4, JOB_MIXED, .namespaces = true, .seconds = 600};

    if (strcmp(run, "kills") == 0)
        return !repeat(suffer_a_kill, first, count);
    if (strcmp(run, "mismatches") == 0)
        return !repeat(suffer_a_mismatch, first, count);
    if (strcmp(run, "loss") == 0)
        return !job_run(suffer_loss, hosts);
    if (strcmp(run, "cut") == 0)
        return !job_run(suffer_a_cut, hosts);
    if (strcmp(run, "soak") == 0)
        return !job_run(soak,
                        (struct job){3, JOB_MIXED, .argument = &first, .seconds = first + 600});
    fputs("usage: endurance kills SEED COUNT | mismatches SEED COUNT | cut | loss | soak SECONDS\n",
          stderr);
    return 2;
}
