#include "support/faults.h"
#include "support/hooks.h"

TestSuite(deaths, .timeout = TEST_SECONDS);

enum { RANKS = 4 };

static int victim_of(const struct rank *self)
{
    return __builtin_ctzll(self->job->victims);
}

static void kill_each_in_turn(void (*body)(const struct rank *), enum job_backend backend)
{
    for (int victim = 0; victim < RANKS; victim++)
        cr_assert(job_run(body, (struct job){RANKS, backend, .victims = RANK_BIT(victim)}),
                  "with rank %d killed", victim);
}

static void die_between_calls(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == victim_of(self))
        raise(SIGKILL);
    AWAIT(faults_async_error(comm));
    CHECK_BLAME(faults_async_error(comm), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    for (int call = 0; call < 2; call++)
        CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(deaths, one_between_calls_is_named_to_idle_survivors_and_sticks)
{
    kill_each_in_turn(die_between_calls, backend);
}

static void die_in_a_call(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec soon = {.it_value = clock_timespec(5 * MILLISECOND)};
    timer_t timer;
    int code;

    if (self->rank == victim_of(self))
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
              timer_settime(timer, 0, &soon, NULL) == 0);
    while ((code = faults_sum(comm, victim_of(self) % 2 ? SMALL : LARGE)) == 0)
        continue;
    CHECK_BLAME(code, LCAL_ERROR_PEER_LOST, self, victim_of(self));
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(deaths, one_in_a_call_is_named_to_every_survivor)
{
    kill_each_in_turn(die_in_a_call, backend);
}

Test(deaths, news_reaches_ranks_that_are_not_connected_to_the_dead_one)
{
    cr_assert(job_run(die_between_calls, (struct job){16, .victims = RANK_BIT(5)}));
}

/* The victim joins last, so that all have come. Init may succeed if it dies at the very end. */
static void die_in_init(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    hooks.welcomes = self->scratch;
    if (self->rank == victim_of(self)) {
        AWAIT(*hooks.welcomes == self->size - 1);
        hooks_signal_at(*(const enum init_step *)self->argument, SIGKILL);
    }
    int code = LcalCommInitRank(id, self->size, self->rank, &comm);
    CHECK(!code == !!comm);
    CHECK_BLAME(code ? code : faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    if (comm)
        CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(deaths, one_at_any_step_of_init_is_named)
{
    for (enum init_step step = STEP_WELCOME; step <= STEP_FINISHED; step++)
        for (int victim = 0; victim < 3; victim += backend == JOB_WINDOW ? 1 : 2)
            cr_assert(job_run(die_in_init, (struct job){3, backend, .victims = RANK_BIT(victim),
                                                        .argument = &step}),
                      "with rank %d killed at step %d", victim, step);
}

static void die_under_streams(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    struct trial trial = {ALLREDUCE, LARGE, HCCL_DATA_TYPE_INT32};
    aclrtStream stream;
    aclrtEvent event;

    trial_prepare(&trial, comm);
    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(aclrtCreateEvent(&event));
    for (int call = 0; call < 3 && self->rank != victim_of(self); call++)
        CHECK_OK(trial_call(&trial, stream));
    CHECK_OK(aclrtRecordEvent(event, stream));
    rank_barrier(self);
    if (self->rank == victim_of(self))
        raise(SIGKILL);
    CHECK(aclrtSynchronizeEvent(event) != ACL_SUCCESS && faults_blames(self, victim_of(self)));
    CHECK(aclrtSynchronizeStream(stream) != ACL_SUCCESS && faults_blames(self, victim_of(self)));
    CHECK_BLAME(faults_async_error(comm), LCAL_ERROR_PEER_LOST, self, victim_of(self));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK_OK(aclrtDestroyEvent(event));
    CHECK_OK(aclrtDestroyStream(stream));
    trial_free(&trial);
}

FAULT_TEST(deaths, the_error_reaches_events_and_streams)
{
    cr_assert(job_run(die_under_streams, (struct job){3, backend, .victims = RANK_BIT(1)}));
}

static void leave_early(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank != 1)
        CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, 1);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(deaths, a_rank_that_destroys_a_call_too_soon_is_named)
{
    cr_assert(job_run(leave_early, (struct job){RANKS, backend}));
}

static void broadcast_and_go(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    if (self->rank != 0)
        usleep(300 * 1000);
    trial_run((struct trial){BROADCAST, *(const int *)self->argument, HCCL_DATA_TYPE_INT32}, comm);
    CHECK_OK(faults_async_error(comm));
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(deaths, a_root_may_exit_before_the_others_receive)
{
    cr_assert(job_run(broadcast_and_go, (struct job){RANKS, backend, .argument = &(int){SMALL}}));
    cr_assert(job_run(broadcast_and_go, (struct job){RANKS, backend, .argument = &(int){20000}}));
}
