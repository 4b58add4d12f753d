/* Hosts whose packets are dropped. Every address here belongs to a namespace that the test made. */
#include "support/faults.h"
#include "support/internals.h"
#include "support/packet_loss.h"

TestSuite(partitions, .timeout = TEST_SECONDS);

#define SHORT_HOST_TIMEOUT ENVIRONMENT("LCCL_HOST_TIMEOUT=2")

/* The last rank's host is cut off from the rest. */
struct cut {
    uint32_t flags;
    uint64_t going_on; /* a bit for each rank whose shrink succeeds */
};

static bool is_cut_off(const struct rank *self, int rank)
{
    return job_host(self->job, rank) == job_host(self->job, self->size - 1);
}

static void cut_the_wire(const struct rank *self)
{
    if (self->rank == self->size - 1)
        CHECK(loss_set(ALL_PACKETS));
    rank_barrier(self);
}

static void check_far_side_is_blamed(const struct rank *self)
{
    bool blamed = false;

    for (int rank = 0; rank < self->size; rank++)
        blamed |=
            is_cut_off(self, rank) != is_cut_off(self, self->rank) && faults_blames(self, rank);
    CHECK_THAT(blamed, "'%s' does not blame the far side", LcalGetLastError());
}

static void shrink_on_both_sides(const struct rank *self, LcalCommPtr comm)
{
    const struct cut *cut = self->argument;
    LcalCommPtr smaller;
    CommArgs *args;
    int side = 0;
    int code = LcalCommShrinkWithFlags(comm, cut->flags, &smaller);

    for (int rank = 0; rank < self->size; rank++)
        side += is_cut_off(self, rank) == is_cut_off(self, self->rank) &&
                !(self->job->victims & RANK_BIT(rank));
    if (cut->going_on & RANK_BIT(self->rank)) {
        CHECK_OK(code);
        CHECK_OK(LcalGetCommArgsHost(smaller, &args));
        CHECK(args->rankSize == side);
        CHECK_OK(faults_sum(smaller, SMALL));
        CHECK_OK(LcclCommDestroy(smaller));
    } else {
        CHECK_ERROR(code, LCAL_ERROR_PEER_LOST, "no quorum");
        CHECK(!smaller);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

/* Rank 0 makes no call. */
static void lose_a_host(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    cut_the_wire(self);
    if (self->rank == 0)
        AWAIT(faults_async_error(comm));
    CHECK_ERROR(faults_sum(comm, LARGE), LCAL_ERROR_PEER_LOST, "LCCL_HOST_TIMEOUT");
    check_far_side_is_blamed(self);
    shrink_on_both_sides(self, comm);
}

Test(partitions, a_vanished_host_is_lost_and_the_larger_side_goes_on_in_a_mixed_job)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(lose_a_host, (struct job){3, JOB_MIXED, (const int[]){0, 1, 1}, true,
                                                .environment = SHORT_HOST_TIMEOUT,
                                                .argument = &(struct cut){.going_on = 0x6}}));
}

Test(partitions, a_vanished_host_is_lost_and_the_half_with_the_lowest_rank_goes_on_on_the_fabric)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(lose_a_host, (struct job){2, JOB_FABRIC, .namespaces = true,
                                                .environment = SHORT_HOST_TIMEOUT,
                                                .argument = &(struct cut){.going_on = 0x1}}));
}

static void time_out_first(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    cut_the_wire(self);
    internals_options(comm)->timeout = SECOND;
    faults_capture_log();
    int code = faults_sum(comm, LARGE);
    faults_log();
    CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, "cut off");
    check_far_side_is_blamed(self);
    shrink_on_both_sides(self, comm);
}

Test(partitions, a_timeout_blames_the_far_side_and_both_sides_can_ask_to_go_on)
{
    struct cut cut = {LCAL_SHRINK_WITHOUT_QUORUM, 0x7};

    SKIP_WITHOUT_NAMESPACES();
    cr_assert(
        job_run(time_out_first, (struct job){3, JOB_MIXED, .namespaces = true, .argument = &cut}));
}

/* Ranks 1 and 2 die before the cut, which leaves one against one. */
static void lose_ranks_and_then_a_host(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    if (self->job->victims & RANK_BIT(self->rank))
        raise(SIGKILL);
    rank_barrier(self);
    AWAIT(faults_async_error(comm));
    cut_the_wire(self);
    shrink_on_both_sides(self, comm);
}

Test(partitions, ranks_that_are_known_dead_do_not_count)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(lose_ranks_and_then_a_host,
                      (struct job){4, JOB_MIXED, (const int[]){0, 0, 0, 1}, true, .victims = 0x6,
                                   .argument = &(struct cut){.going_on = 0x1}}));
}

/* It lasts a third of the host timeout, like 10 s by default. The unused communicator's links
 * have yet to connect. */
static void ride_out_an_outage(const struct rank *self)
{
    LcalCommPtr used = faults_join(self);
    LcalCommPtr unused = rank_join(self);
    struct trial trial = {ALLREDUCE, LARGE, HCCL_DATA_TYPE_INT32};
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    trial_prepare(&trial, unused);
    rank_barrier(self);
    cut_the_wire(self);
    CHECK_OK(trial_call(&trial, stream));
    if (self->rank == self->size - 1) {
        clock_sleep(2 * SECOND);
        CHECK(loss_end());
    }
    CHECK_OK(faults_sum(used, LARGE));
    CHECK_OK(aclrtDestroyStream(stream));
    trial_finish(&trial);
    CHECK_OK(LcclCommDestroy(unused));
    CHECK_OK(LcclCommDestroy(used));
}

Test(partitions, a_short_outage_fails_nothing_in_a_mixed_job)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(ride_out_an_outage,
                      (struct job){3, JOB_MIXED, .namespaces = true,
                                   .environment = ENVIRONMENT("LCCL_HOST_TIMEOUT=6")}));
}

/* Ranks 0 and 1 stop. They can be told that they are out, so rank 2 is enough. */
static void stop_on_a_live_host(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr smaller;

    if (self->rank < 2) {
        raise(SIGSTOP);
        CHECK_ERROR(LcalCommShrink(comm, &smaller), LCAL_ERROR_ABORTED, "have gone on without");
        CHECK_OK(LcclCommDestroy(comm));
        return;
    }
    for (int rank = 0; rank < 2; rank++)
        faults_await_stop(self, rank);
    internals_options(comm)->timeout = 3 * SECOND;
    faults_capture_log();
    int code = faults_sum(comm, LARGE);
    faults_log();
    CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, "is stopped");
    CHECK_OK(LcalCommShrink(comm, &smaller));
    CHECK_OK(LcclCommDestroy(smaller));
    CHECK_OK(LcclCommDestroy(comm));
    for (int rank = 0; rank < 2; rank++)
        kill(rank_pid(self, rank), SIGCONT);
}

Test(partitions, stopped_ranks_on_a_live_host_are_not_lost_and_do_not_count)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(stop_on_a_live_host, (struct job){3, JOB_MIXED, .namespaces = true,
                                                        .environment = SHORT_HOST_TIMEOUT}));
}
