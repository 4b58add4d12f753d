#include <pthread.h>
#include <stdio.h>

#include "support/faults.h"
#include "support/internals.h"

TestSuite(stalls, .timeout = TEST_SECONDS);

enum { CULPRIT = 2 };

static void check_timeout(const struct rank *self, LcalCommPtr comm, const char *reason)
{
    int64_t began = clock_now();

    faults_capture_log();
    int code = faults_sum(comm, LARGE);
    const char *log = faults_log();
    CHECK_BLAME(code, LCAL_ERROR_TIMEOUT, self, CULPRIT);
    CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, reason);
    CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, "AllReduce #3: ");
    CHECK_THAT(strstr(log, "3 begun, 2 finished") && strstr(log, "#1 AllReduce count 8, INT32") &&
                   strstr(log, "#3 AllReduce count 262144, INT32, SUM (not finished)"),
               "the flight recorder's calls are missing from '%s'", log);
    *(_Atomic bool *)self->scratch |= clock_now() - began >= SECOND;
}

static void stop_one(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    atomic_int *done = (atomic_int *)self->scratch + 1;

    internals_options(comm)->timeout = SECOND;
    if (self->rank == CULPRIT) {
        raise(SIGSTOP);
        AWAIT(faults_async_error(comm));
        check_timeout(self, comm, "is stopped");
        CHECK_THAT(*(_Atomic bool *)self->scratch, "nobody waited for the deadline");
    } else {
        faults_await_stop(self, CULPRIT);
        check_timeout(self, comm, "is stopped");
    }
    CHECK_OK(LcclCommDestroy(comm));
    if (++*done == self->size - 1)
        kill(rank_pid(self, CULPRIT), SIGCONT);
}

FAULT_TEST(stalls, a_stopped_rank_is_named_at_the_deadline_with_the_flight_recorder)
{
    cr_assert(job_run(stop_one, (struct job){5, backend, .environment = RING}));
}

/* The root runs out of room while it reserves for rank 1, which is waiting for the root. */
JOB_TEST(stalls, a_stopped_rank_that_holds_up_the_roots_pool_is_named, .size = 4,
         .environment = ENVIRONMENT("LCCL_ALGO=oneshot"))
{
    LcalCommPtr comm = faults_join(self);
    struct trial broadcast = {BROADCAST, 16 * MIB, HCCL_DATA_TYPE_INT8};
    atomic_int *done = self->scratch;

    if (self->rank == CULPRIT) {
        raise(SIGSTOP);
    } else {
        faults_await_stop(self, CULPRIT);
        if (self->rank == 0)
            internals_options(comm)->timeout = SECOND;
        faults_capture_log();
        int code = trial_attempt(broadcast, comm);
        faults_log();
        CHECK_BLAME(code, LCAL_ERROR_TIMEOUT, self, CULPRIT);
        CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, "is stopped");
    }
    CHECK_OK(LcclCommDestroy(comm));
    if (++*done == self->size - 1)
        kill(rank_pid(self, CULPRIT), SIGCONT);
}

static void skip_the_call(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    internals_options(comm)->timeout = SECOND;
    if (self->rank != CULPRIT)
        check_timeout(self, comm, "has not made the call");
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(stalls, a_rank_that_never_calls_is_named_at_the_deadline)
{
    cr_assert(job_run(skip_the_call, (struct job){5, backend, .environment = RING}));
}

/* The argument is the rank whose deadline comes first. */
static void receive_instead_of_the_call(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int32_t value;

    if (self->rank == *(const int *)self->argument)
        internals_options(comm)->timeout = SECOND;
    faults_capture_log();
    int code = self->rank == 1 ? LcclRecv(&value, 1, HCCL_DATA_TYPE_INT32, 2, 0, comm, NULL)
                               : faults_sum(comm, SMALL);
    faults_log();
    CHECK_BLAME(code, LCAL_ERROR_TIMEOUT, self, 1);
    CHECK_ERROR(code, LCAL_ERROR_TIMEOUT, "waits for something else");
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(stalls, a_rank_that_skips_a_call_to_wait_in_a_receive_is_named)
{
    int hasty = (const int[]){[JOB_WINDOW] = 1, [JOB_FABRIC] = 2, [JOB_MIXED] = 3}[backend];

    cr_assert(job_run(receive_instead_of_the_call, (struct job){4, backend, .argument = &hasty}));
}

/* Rank 0 is stopped as it waits, for longer than its timeout; rank 1 calls once it is awake. */
static void suspend_a_waiter(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);

    internals_options(comm)->timeout = 3 * SECOND / 2;
    if (self->rank == 1) {
        usleep(100 * 1000);
        kill(rank_pid(self, 0), SIGSTOP);
        usleep(1600 * 1000);
        kill(rank_pid(self, 0), SIGCONT);
        usleep(20 * 1000);
    }
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(stalls, time_spent_suspended_is_not_held_against_a_peer)
{
    cr_assert(job_run(suspend_a_waiter, (struct job){2}));
}

struct stuck_call {
    const struct rank *self;
    struct trial trial;
};

static void *call_until_aborted(void *argument)
{
    struct stuck_call *call = argument;

    CHECK_BLAME(trial_call(&call->trial, NULL), LCAL_ERROR_ABORTED, call->self, 0);
    return NULL;
}

static bool shows_a_stuck_call(LcalCommPtr comm)
{
    faults_capture_log();
    LcalPrintDFX2Log(comm);
    const char *log = faults_log();
    return strstr(log, "(not finished)") && strstr(log, "held up by rank 2");
}

/* The stopped rank wakes with its call queued, and so does what it can to finish it. */
static void abort_past_a_stopped_peer(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    struct stuck_call call = {self, {ALLREDUCE, LARGE, HCCL_DATA_TYPE_INT32}};
    pthread_t thread;

    trial_prepare(&call.trial, comm);
    if (self->rank == CULPRIT)
        raise(SIGSTOP);
    else
        faults_await_stop(self, CULPRIT);
    CHECK(pthread_create(&thread, NULL, call_until_aborted, &call) == 0);
    if (self->rank == 0) {
        AWAIT(shows_a_stuck_call(comm));
        CHECK_OK(LcalCommAbort(comm));
        memset(call.trial.receive, 1, call.trial.buffers[0].bytes);
    }
    pthread_join(thread, NULL);
    CHECK_OK(LcclCommDestroy(comm));
    if (self->rank == 0)
        kill(rank_pid(self, CULPRIT), SIGCONT);
    rank_barrier(self);
    for (size_t i = 0; self->rank == 0 && i < call.trial.buffers[0].bytes; i++)
        CHECK(call.trial.receive[i] == 1);
    trial_free(&call.trial);
}

FAULT_TEST(stalls, abort_ends_a_call_that_waits_for_a_stopped_peer)
{
    cr_assert(job_run(abort_past_a_stopped_peer, (struct job){4, backend}));
}

/* Of four ranks, each has dialled those 1 and 2 on, but not the one 3 on. */
JOB_TEST(stalls, a_connection_made_for_a_question_is_closed_later_without_alarm_in_a_mixed_job, 4,
         JOB_MIXED)
{
    LcalCommPtr comm = rank_join(self);
    int stranger = (self->rank + 3) % self->size;

    internals_ask(comm, stranger);
    rank_barrier(self);
    while (internals_control_connections(comm) > 4)
        clock_sleep(10 * MILLISECOND);
    rank_barrier(self);
    CHECK(internals_control_connections(comm) == 4);
    rank_barrier(self);
    internals_ask(comm, stranger);
    CHECK_OK(faults_sum(comm, SMALL));
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(stalls, a_ring_of_receives_is_told_whose_call_timed_out_and_of_the_deadlock, 3,
         .environment = ENVIRONMENT("1:LCCL_TIMEOUT=2"))
{
    LcalCommPtr comm = faults_join(self);
    int peer = (self->rank + 1) % self->size;

    CHECK_ERROR(LcclRecv(&(int){0}, 1, HCCL_DATA_TYPE_INT32, peer, 7, comm, NULL),
                LCAL_ERROR_TIMEOUT, "rank 1's Recv from rank 2, tag 7: ");
    CHECK(strstr(LcalGetLastError(), "it is itself waiting, so look for a deadlock"));
    LcclCommDestroy(comm);
}
