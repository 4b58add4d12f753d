/* Failures amid a split. Its parts number the ranks backwards, so a wrong numbering shows. */
#include <pthread.h>
#include <sys/resource.h>

#include "support/faults.h"
#include "support/files.h"
#include "support/hooks.h"

TestSuite(splits, .timeout = TEST_SECONDS);

enum { RANKS = 4, SECONDS = 30 }; /* well short of LCCL_INIT_TIMEOUT */

static int victim_of(const struct rank *self)
{
    return __builtin_ctzll(self->job->victims);
}

static int split_until_failure(const struct rank *self, LcalCommPtr comm)
{
    LcalCommPtr part;
    int code;

    while ((code = LcalCommSplit(comm, self->rank % 2, -self->rank, &part)) == 0)
        LcclCommDestroy(part);
    CHECK(!part);
    return code;
}

static void check_nothing_stays(LcalCommPtr comm, int descriptors)
{
    LcclCommDestroy(comm);
    struct holdings after = faults_holdings();
    CHECK_THAT(after.descriptors <= descriptors, "%d descriptors have become %d", descriptors,
               after.descriptors);
}

/* Counts descriptors once those that a process keeps for good are open. */
static int count_lasting_descriptors(const struct rank *self)
{
    CHECK_OK(LcclCommDestroy(faults_join(self)));
    return faults_holdings().descriptors;
}

static void die_at_a_step(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == victim_of(self))
        hooks_signal_in_split(*(const int *)self->argument, SIGKILL);
    CHECK_BLAME(split_until_failure(self, comm), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    LcclCommDestroy(comm);
    faults_holdings();
}

FAULT_TEST(splits, a_death_at_any_step_is_named_by_the_rank_in_the_parent)
{
    for (int step = 1; step <= SPLIT_COLLECTIVES; step++)
        for (int victim = 0; victim < RANKS; victim += 3)
            cr_assert(
                job_run(die_at_a_step, (struct job){RANKS, backend, .victims = RANK_BIT(victim),
                                                    .seconds = SECONDS, .argument = &step}),
                "with rank %d killed at step %d", victim, step);
}

static void signal_after(int64_t delay, int signal)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec soon = {.it_value = clock_timespec(delay)};
    timer_t timer;

    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
          timer_settime(timer, 0, &soon, NULL) == 0);
}

static void die_at_some_time(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == victim_of(self))
        signal_after(*(const int64_t *)self->argument, SIGKILL);
    CHECK_BLAME(split_until_failure(self, comm), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    LcclCommDestroy(comm);
    faults_holdings();
}

FAULT_TEST(splits, a_death_amid_a_loop_of_them_is_named)
{
    for (int round = 0; round < (backend == JOB_WINDOW ? 12 : 2); round++) {
        int64_t delay = (1 + round) * MILLISECOND / 2;

        cr_assert(job_run(die_at_some_time,
                          (struct job){RANKS, backend, .victims = RANK_BIT(round % RANKS),
                                       .seconds = SECONDS, .argument = &delay}));
    }
}

static void *kill_soon(void *victim)
{
    clock_sleep(100 * MILLISECOND);
    kill(*(pid_t *)victim, SIGKILL);
    return NULL;
}

/* Rank 1 sends its colour and stops. Rank 0 then opens a part that never forms. */
static void die_early(const struct rank *self)
{
    int descriptors = count_lasting_descriptors(self);
    LcalCommPtr comm = faults_join(self);
    pid_t victim = rank_pid(self, 1);
    pthread_t thread;

    if (self->rank == 1) {
        signal_after(100 * MILLISECOND, SIGSTOP);
        split_until_failure(self, comm);
    }
    faults_await_stop(self, 1);
    CHECK(pthread_create(&thread, NULL, kill_soon, &victim) == 0);
    CHECK_BLAME(split_until_failure(self, comm), LCAL_ERROR_PEER_LOST, self, 1);
    pthread_join(thread, NULL);
    check_nothing_stays(comm, descriptors);
}

Test(splits, an_early_death_leaves_no_thread_or_listener)
{
    cr_assert(job_run(die_early, (struct job){2, .victims = RANK_BIT(1), .seconds = SECONDS}));
}

/* A shrink reads the tuning file anew, before it joins. */
static LcalCommPtr join_and_spoil_the_tuning_file(const struct rank *self, int loser)
{
    int file = files_provide("LCCL_TUNING_FILE",
                             "lccl-tuning 1\nshape ranks=8 hosts=1 groups=1 backend=window\n");

    setenv("LCCL_DEBUG", "none", true); /* the shape is not this job's */
    LcalCommPtr comm = faults_join(self);
    CHECK(self->rank != loser || pwrite(file, "spoilt", 6, 0) == 6);
    return comm;
}

/* The loser is the first of its part, and so must make the part's shared memory. */
static void fail_alone_in_a_split(const struct rank *self)
{
    int loser = *(const int *)self->argument;
    LcalCommPtr comm = faults_join(self);

    if (self->rank == loser)
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, RLIM_INFINITY}) == 0);
    CHECK_BLAME(split_until_failure(self, comm), LCAL_ERROR_OUT_OF_MEMORY, self, loser);
    CHECK(strstr(LcalGetLastError(), "ulimit -f"));
    rank_barrier(self);
    LcclCommDestroy(comm);
    faults_holdings();
}

Test(splits, a_rank_that_fails_by_itself_leaves_nobody_waiting)
{
    for (int loser = 2; loser < RANKS; loser++)
        cr_assert(job_run(fail_alone_in_a_split,
                          (struct job){RANKS, .seconds = SECONDS, .argument = &loser}));
}

JOB_TEST(splits, a_shrink_that_fails_before_anyone_joins_leaves_no_thread, 1, .seconds = SECONDS)
{
    LcalCommPtr comm = join_and_spoil_the_tuning_file(self, 0);
    LcalCommPtr survivors;

    CHECK_ERROR(LcalCommShrink(comm, &survivors), LCAL_ERROR_PARA_CHECK_FAIL, "LCCL_TUNING_FILE");
    LcclCommDestroy(comm);
    faults_holdings();
}

static void *abort_soon(void *argument)
{
    const struct rank *self = ((void **)argument)[0];

    faults_await_stop(self, victim_of(self));
    CHECK_OK(LcalCommAbort(((void **)argument)[1]));
    return NULL;
}

static void abort_while_one_is_stopped(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    void *arguments[] = {(void *)self, comm};
    pthread_t thread = 0;

    if (self->rank == victim_of(self))
        hooks_signal_in_split(1, SIGSTOP);
    if (self->rank == 0)
        CHECK(pthread_create(&thread, NULL, abort_soon, arguments) == 0);
    CHECK_BLAME(split_until_failure(self, comm), LCAL_ERROR_ABORTED, self, 0);
    if (self->rank == 0)
        pthread_join(thread, NULL);
    LcclCommDestroy(comm);
    faults_holdings();
}

Test(splits, an_abort_of_the_parent_ends_one_that_waits_for_a_stopped_rank)
{
    for (int victim = 1; victim < 3; victim++)
        cr_assert(job_run(abort_while_one_is_stopped,
                          (struct job){RANKS, .victims = RANK_BIT(victim), .seconds = SECONDS}));
}
