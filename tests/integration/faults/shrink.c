#include "support/faults.h"
#include "support/hooks.h"
#include "support/internals.h"

TestSuite(shrink, .timeout = TEST_SECONDS);

static LcalCommPtr shrink(LcalCommPtr comm)
{
    LcalCommPtr smaller;

    CHECK_OK(LcalCommShrink(comm, &smaller));
    CHECK_OK(LcclCommDestroy(comm));
    return smaller;
}

/* The communicator holds just the ranks that are not gone, in their old order. */
static void check_survivors(const struct rank *self, LcalCommPtr comm, uint64_t gone)
{
    int32_t own = self->rank;
    int32_t all[JOB_MAX_RANKS];
    int count = 0;
    CommArgs *args;

    CHECK_OK(LcclAllGather(&own, all, 1, HCCL_DATA_TYPE_INT32, comm, NULL));
    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK(args->rankSize == self->size - __builtin_popcountll(gone));
    for (int rank = 0; rank < self->size; rank++)
        CHECK(gone & RANK_BIT(rank) || all[count++] == rank);
    CHECK_OK(faults_sum(comm, LARGE));
}

static void lose_victims(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRank(rank_share_id(self, 2), self->size, self->rank, &comm));
    rank_barrier(self);
    if (self->job->victims & RANK_BIT(self->rank))
        raise(SIGKILL);
    CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, "");
    comm = shrink(comm);
    check_survivors(self, comm, self->job->victims);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(shrink, survivors_go_on_without_rank_0_or_the_ids_maker)
{
    cr_assert(job_run(lose_victims, (struct job){4, backend, .victims = RANK_BIT(0)}));
    cr_assert(job_run(lose_victims, (struct job){4, backend, .victims = RANK_BIT(2)}));
    cr_assert(job_run(lose_victims, (struct job){3, backend, .victims = 3}));
}

/* Ranks 0 and 3 of eight are not connected. */
Test(shrink, survivors_find_each_other_when_all_their_neighbours_are_dead)
{
    cr_assert(job_run(lose_victims, (struct job){8, .victims = 0xff & ~(1 | RANK_BIT(3))}));
}

static void lose_one_after_another(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr smaller;
    LcalCommPtr again;

    for (int victim = 0; victim < 2; victim++) {
        rank_barrier(self);
        if (self->rank == victim)
            raise(SIGKILL);
        CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, "rank 0 (");
        CHECK_OK(LcalCommShrink(comm, &smaller));
        CHECK_ERROR(LcalCommShrink(comm, &again), LCAL_ERROR_PARA_CHECK_FAIL, "shrunk already");
        CHECK_OK(LcclCommDestroy(comm));
        comm = smaller;
        check_survivors(self, comm, RANK_BIT(victim + 1) - 1);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(shrink, a_shrunk_communicator_can_be_shrunk)
{
    cr_assert(job_run(lose_one_after_another, (struct job){4, backend, .victims = 3}));
}

/* Rank 4 dies first. A second that dies at the very end is in the new communicator, which fails. */
static void lose_another_meanwhile(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    enum init_step step = *(const enum init_step *)self->argument;

    if (self->rank == 4)
        raise(SIGKILL);
    CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, "");
    if (self->job->victims & RANK_BIT(self->rank))
        hooks_signal_at(step, SIGKILL);
    comm = shrink(comm);
    if (step == STEP_FINISHED && faults_sum(comm, SMALL) == LCAL_ERROR_PEER_LOST)
        comm = shrink(comm);
    check_survivors(self, comm, self->job->victims);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(shrink, the_leader_or_another_may_die_at_any_step)
{
    for (enum init_step step = STEP_WELCOME; step <= STEP_FINISHED; step += backend ? 2 : 1)
        for (int second = 0; second <= 2; second += 2)
            cr_assert(job_run(lose_another_meanwhile,
                              (struct job){5, backend, .victims = RANK_BIT(4) | RANK_BIT(second),
                                           .argument = &step}),
                      "with rank %d killed at step %d", second, step);
}

struct nap {
    int sleeper;
    enum init_step step; /* of the shrink; 0 for before it */
};

static void leave_a_sleeper_behind(const struct rank *self)
{
    const struct nap *nap = self->argument;
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr smaller;

    if (self->rank == nap->sleeper) {
        hooks_signal_at(nap->step, SIGSTOP);
        if (!nap->step)
            raise(SIGSTOP);
        CHECK_ERROR(LcalCommShrink(comm, &smaller), LCAL_ERROR_ABORTED, "have gone on without");
        CHECK(!smaller);
        rank_barrier(self);
    } else {
        if (!nap->step)
            faults_await_stop(self, nap->sleeper);
        comm = shrink(comm);
        check_survivors(self, comm, RANK_BIT(nap->sleeper));
        kill(rank_pid(self, nap->sleeper), SIGCONT);
        rank_barrier(self);
        CHECK_OK(faults_sum(comm, SMALL));
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(shrink, a_stopped_rank_is_left_behind_and_told_so_when_it_wakes)
{
    cr_assert(job_run(leave_a_sleeper_behind, (struct job){4, .argument = &(struct nap){0}}));
    cr_assert(
        job_run(leave_a_sleeper_behind, (struct job){4, JOB_MIXED, .argument = &(struct nap){2}}));
}

/* Of eight ranks, 0 and 3 are not connected. Rank 3 wakes to find nobody, as if all had died. */
JOB_TEST(shrink, a_stopped_rank_does_not_go_on_alone_after_the_others_have_finished, 8,
         .victims = 0xff & ~(1 | RANK_BIT(3)))
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr smaller;

    if (self->rank == 3) {
        raise(SIGSTOP);
        CHECK_ERROR(LcalCommShrink(comm, &smaller), LCAL_ERROR_ABORTED, "have gone on without");
        CHECK_OK(LcclCommDestroy(comm));
        return;
    }
    faults_await_stop(self, 3);
    if (self->rank != 0)
        raise(SIGKILL);
    AWAIT(faults_async_error(comm));
    comm = shrink(comm);
    check_survivors(self, comm, 0xff & ~1);
    CHECK_OK(LcclCommDestroy(comm));
    kill(rank_pid(self, 3), SIGCONT);
}

JOB_TEST(shrink, unknown_flags_are_refused, 1)
{
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr smaller;

    CHECK_ERROR(LcalCommShrinkWithFlags(comm, 2, &smaller), LCAL_ERROR_PARA_CHECK_FAIL, "flags");
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

static void shrink_alone(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr smaller;

    internals_options(comm)->init_timeout = SECOND / 2;
    if (self->rank == 0)
        CHECK_ERROR(LcalCommShrink(comm, &smaller), LCAL_ERROR_TIMEOUT,
                    "rank 1 has not called LcalCommShrink");
    rank_barrier(self);
    CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_ABORTED, self, 0);
    internals_options(comm)->init_timeout = 60 * SECOND;
    comm = shrink(comm);
    check_survivors(self, comm, 0);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(shrink, a_living_rank_is_waited_for_and_named)
{
    cr_assert(job_run(shrink_alone, (struct job){2}));
}
