/* Ranks that leave. The timeout is long, so a departure that goes unnoticed fails the job. */
#include <signal.h>
#include <stdlib.h>

#include "api/comm_handle.h"
#include "control/contact.h"
#include "support/faults.h"
#include "support/internals.h"

TestSuite(departures, .timeout = TEST_SECONDS);

#define INT32 HCCL_DATA_TYPE_INT32

/* Rank 0 gets what was sent to it before it learns that nothing more can come. */
static void receive_from_the_departed(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    int32_t value = self->rank;

    if (self->rank == self->size - 1)
        CHECK_OK(LcclSend(&value, 1, INT32, 0, 0, comm, NULL));
    if (self->rank == 0) {
        CHECK_OK(LcclRecv(&value, 1, INT32, LCCL_ANY_PEER, 0, comm, NULL));
        CHECK(value == self->size - 1);
        CHECK_ERROR(LcclRecv(&value, 1, INT32, LCCL_ANY_PEER, 0, comm, NULL), LCAL_ERROR_PEER_LOST,
                    "like every other peer");
    }
    CHECK_OK(LcclCommDestroy(comm));
}

/* From seven ranks on, some are not connected to rank 0. */
FAULT_TEST(departures, a_receive_from_any_peer_fails_once_all_have_left)
{
    cr_assert(job_run(receive_from_the_departed, (struct job){backend ? 7 : 24, backend}));
}

static void receive_from_the_last(const struct rank *self)
{
    enum { LAST = 3 };
    LcalCommPtr comm = rank_join(self);
    int32_t value = self->rank;

    if (self->rank == LAST) {
        clock_sleep(400 * MILLISECOND);
        CHECK_OK(LcclSend(&value, 1, INT32, 0, 0, comm, NULL));
    } else if (self->rank == 0) {
        CHECK_OK(LcclRecv(&value, 1, INT32, LCCL_ANY_PEER, 0, comm, NULL));
        CHECK(value == LAST);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(departures, a_receive_from_any_peer_waits_while_one_remains)
{
    cr_assert(job_run(receive_from_the_last, (struct job){8}));
}

enum { LATE = 1, LEAVER = 2 };

/* The harness fails a job for a status other than 0. */
static void excuse_status(int status, void *unused)
{
    (void)status;
    (void)unused;
    comm_leave_all();
    _exit(EXIT_SUCCESS);
}

/* The late rank never comes. */
static void exit_amid_a_call(const struct rank *self)
{
    int status = *(const int *)self->argument;

    CHECK(on_exit(excuse_status, NULL) == 0);
    LcalCommPtr comm = faults_join(self);
    if (self->rank == LEAVER)
        exit(status);
    if (self->rank != LATE) {
        CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, LEAVER);
        CHECK(strstr(LcalGetLastError(), status ? "with status 1" : "after 2 collective calls"));
    }
    rank_barrier(self);
    AWAIT(faults_async_error(comm));
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(departures, an_exit_is_noticed_by_ranks_that_wait_for_a_late_one)
{
    for (int status = 0; status <= 1; status++)
        cr_assert(job_run(exit_amid_a_call,
                          (struct job){4, backend, .argument = &status, .environment = RING}));
}

/* Exit leaves the job like this, while queued calls run on and ask after their peers. */
static void inquire_after_leaving(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    struct comm *inside;
    struct report report;

    CHECK_OK(comm_find(comm, &inside));
    internals_ask(comm, 1 - self->rank);
    rank_barrier(self);
    if (self->rank == 0) {
        CHECK(kill(rank_pid(self, 1), SIGSTOP) == 0); /* so that it does not hang up */
        CHECK_OK(comm_leave(inside));
        CHECK(kill(rank_pid(self, 1), SIGCONT) == 0);
        control_inquire(&inside->control, 1, NEVER, &report);
        CHECK(!contact_peer(&inside->control, 1)->connection && !report.host_answers);
    }
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(departures, a_call_that_runs_during_exit_touches_no_closed_connection)
{
    cr_assert(job_run(inquire_after_leaving, (struct job){2}));
}
