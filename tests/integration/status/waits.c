/* What the command says about ranks that wait, are late, have stopped or have failed. */
#include <jansson.h>

#include "integration/status/ask.h"
#include "lcal_shmem.h"
#include "support/faults.h"
#include "support/packet_loss.h"

TestSuite(waits, .timeout = TEST_SECONDS);

static void finish(LcalCommPtr comm)
{
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

static json_t *ask_for_json(void)
{
    struct answer answer = ask("--json");
    json_t *report = json_loads(answer.text, 0, NULL);

    CHECK_THAT(report, "this is not JSON:\n%s", answer.text);
    return report;
}

static void check_json_blames(int rank, pid_t pid)
{
    json_t *report = ask_for_json();
    const char *state, *call, *reason;
    int size, waiting[3], blamed, blamed_pid;
    double seconds;

    CHECK(json_unpack(report, "{s[{s[{si ss s[{ss s[iii!] sf s[{si si ss}!]}!]}!]}!]}", "jobs",
                      "communicators", "size", &size, "state", &state, "waits", "call", &call,
                      "ranks", &waiting[0], &waiting[1], &waiting[2], "seconds", &seconds, "for",
                      "rank", &blamed, "pid", &blamed_pid, "reason", &reason) == 0);
    CHECK(size == 4 && strcmp(state, "waiting") == 0 && strcmp(call, "Barrier #3") == 0);
    CHECK(waiting[0] == 0 && waiting[1] == 1 && waiting[2] == 3 && seconds >= 1);
    CHECK(blamed == rank && blamed_pid == pid && strcmp(reason, "not_called") == 0);
    json_decref(report);
}

STATUS_TEST(waits, a_rank_that_has_not_made_the_call_is_named, 4, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);

    for (int call = 0; call < 2; call++)
        CHECK_OK(LcclBarrier(comm, NULL));
    if (self->rank == 2) {
        struct answer answer = ask_until("Barrier #3: ranks 0-1, 3 have waited");

        CHECK_SAYS(answer, "4 ranks, 2 collective calls: waiting\n");
        CHECK_SAYS(answer,
                   " s for rank 2 (host 0, pid %d), which is alive and has not made the call",
                   getpid());
        CHECK(answer.exit_status == 0);
        check_json_blames(2, getpid());
    }
    CHECK_OK(LcclBarrier(comm, NULL));
    rank_barrier(self);
    if (self->rank == 2) {
        struct answer answer = ask("");

        CHECK_SAYS(answer, "3 collective calls: healthy\n");
    }
    finish(comm);
}

STATUS_TEST(waits, sends_receives_and_signals_are_waits_too, 5, ON_A_HOST_OF_ITS_OWN)
{
    static char data[LARGE];
    LcalCommPtr comm = rank_join(self);
    uint64_t *signal;

    CHECK_OK(LcalSymMalloc(comm, sizeof(*signal), (void **)&signal));
    *signal = 0;
    if (self->rank == 0) {
        ask_until("Send to rank 0, tag 7: rank 1 has waited * for rank 0 (*), which is alive");
        ask_until("Recv from rank 1, tag 8: rank 2 has waited * for rank 1 (*), which is itself "
                  "waiting in Send to rank 0, tag 7\n");
        ask_until("Recv from any rank, tag 9: rank 3 has waited");
        ask_until("WaitSignal (the signal at offset * is 0, not >= 5): rank 4 has waited");
        CHECK_OK(LcclRecv(data, LARGE, HCCL_DATA_TYPE_INT8, 1, 7, comm, NULL));
        CHECK_OK(LcclSend(data, 1, HCCL_DATA_TYPE_INT8, 3, 9, comm, NULL));
        CHECK_OK(LcclPutSignal(signal, data, 0, signal, 5, LCAL_SIGNAL_SET, 4, comm, NULL));
    } else if (self->rank == 1) {
        CHECK_OK(LcclSend(data, LARGE, HCCL_DATA_TYPE_INT8, 0, 7, comm, NULL));
        CHECK_OK(LcclSend(data, 1, HCCL_DATA_TYPE_INT8, 2, 8, comm, NULL));
    } else if (self->rank == 2) {
        CHECK_OK(LcclRecv(data, 1, HCCL_DATA_TYPE_INT8, 1, 8, comm, NULL));
    } else if (self->rank == 3) {
        CHECK_OK(
            LcclRecvFrom(data, 1, HCCL_DATA_TYPE_INT8, LCCL_ANY_PEER, 9, &(int){0}, comm, NULL));
    } else {
        CHECK_OK(LcclWaitSignal(signal, LCAL_CMP_GE, 5, comm, NULL));
    }
    finish(comm);
}

static void hold_stream(void *is_released)
{
    AWAIT(*(atomic_bool *)is_released);
}

/* Nobody synchronises while the command runs. */
STATUS_TEST(waits, a_call_that_is_held_up_on_a_stream_is_told_from_one_not_made, 2,
            ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    if (self->rank == 1)
        CHECK_OK(aclrtLaunchHostFunc(stream, hold_stream, self->scratch));
    CHECK_OK(LcclBarrier(comm, stream));
    if (self->rank == 0) {
        ask_until("Barrier #1: rank 0 has waited * for rank 1 (*), which has queued the call");
        *(atomic_bool *)self->scratch = true;
    }
    CHECK_OK(aclrtSynchronizeStream(stream));
    CHECK_OK(aclrtDestroyStream(stream));
    finish(comm);
}

/* The part that holds the others up has no rank on the host that asks. */
STATUS_TEST(waits, a_wait_is_followed_into_a_part_on_another_host, 4, JOB_MIXED, .namespaces = true)
{
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr part;

    CHECK_OK(LcalCommSplit(comm, self->rank / 2, -self->rank, &part));
    if (self->rank == 1) {
        ask_until("Barrier #4: rank 0 has waited * for ranks 1, 3, which are alive *and for rank 2 "
                  "(host 1, *), which is itself waiting in Barrier #1 of communicator");
        struct answer answer = ask_until("2 ranks (ranks 2-3 of *: waiting\n");

        CHECK_SAYS(answer, "Barrier #1: rank 1 has waited * for rank 0 (host 1, pid %d)",
                   rank_pid(self, 3));
        CHECK_SAYS(answer, "2 ranks (ranks 0-1 of *), 0 collective calls: healthy\n");
        *(atomic_bool *)self->scratch = true;
    }
    if (self->rank == 3)
        AWAIT(*(atomic_bool *)self->scratch);
    if (self->rank >= 2)
        CHECK_OK(LcclBarrier(part, NULL));
    CHECK_OK(LcclBarrier(comm, NULL));
    finish(part);
    finish(comm);
}

STATUS_TEST(waits, the_rank_that_is_most_often_last_is_named, 4, ON_A_HOST_OF_ITS_OWN)
{
    enum { CALLS = 12, LATENESS_MILLISECONDS = 100 };
    LcalCommPtr comm = rank_join(self);

    for (int call = 0; call < CALLS; call++) {
        if (self->rank == (call % 4 ? 2 : 1))
            clock_sleep(LATENESS_MILLISECONDS * MILLISECOND);
        CHECK_OK(faults_sum(comm, SMALL));
    }
    rank_barrier(self);
    if (self->rank == 0) {
        struct answer answer = ask("");
        int rank, times, calls;
        double seconds;

        CHECK_SAYS(answer,
                   "healthy\n    rank 2 (host 0, pid %d) is most often last: in * of the "
                   "latest 12 calls, by * ms on average",
                   rank_pid(self, 2));

        json_t *report = ask_for_json();
        CHECK(json_unpack(report, "{s[{s[{s{si si si sf}}]}]}", "jobs", "communicators",
                          "straggler", "rank", &rank, "times_last", &times, "calls", &calls,
                          "seconds", &seconds) == 0);
        CHECK_THAT(rank == 2 && calls == CALLS && times >= CALLS / 2 && times < CALLS &&
                       seconds > 0.03 && seconds < 1,
                   "rank %d, %d of %d, %g s", rank, times, calls, seconds);
        json_decref(report);
    }
    finish(comm);
}

/* The last rank is in no communicator. */
STATUS_TEST(waits, a_job_whose_ranks_here_are_all_stopped_is_still_listed, 4, ON_A_HOST_OF_ITS_OWN)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    if (self->rank < 3) {
        CHECK_OK(LcalCommInitRank(id, 3, self->rank, &comm));
        rank_barrier(self);
        raise(SIGSTOP);
        finish(comm);
        return;
    }
    rank_barrier(self);
    for (int rank = 0; rank < 3; rank++)
        faults_await_stop(self, rank);

    struct answer answer = ask("");
    CHECK_SAYS(answer, "pids*%d*3 ranks: stopped\n    ranks 0-2 (host *) are stopped\n",
               rank_pid(self, 1));
    CHECK(answer.exit_status == 1);
    kill(rank_pid(self, 0), SIGCONT);
    ask_until("rank 0 has waited * for ranks 1-2 (host 0), which are stopped");
    kill(rank_pid(self, 1), SIGCONT);
    kill(rank_pid(self, 2), SIGCONT);
}

/* No rank runs on either of those hosts, so only the way that they are silent tells them apart. */
STATUS_TEST(waits, a_stopped_rank_is_told_from_one_that_is_cut_off, 3, JOB_FABRIC,
            .namespaces = true, .victims = RANK_BIT(1) | RANK_BIT(2))
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == 2)
        CHECK(loss_set(ALL_PACKETS));
    rank_barrier(self);
    if (self->rank == 1)
        raise(SIGSTOP);
    while (self->rank)
        pause();
    faults_await_stop(self, 1);

    struct answer answer = ask("");
    CHECK_SAYS(answer, ": unreachable\n");
    CHECK_SAYS(answer, "rank 1 (host 1, pid %d) is stopped\n", rank_pid(self, 1));
    CHECK_SAYS(answer, "rank 2 (host 2, pid %d) is unreachable\n", rank_pid(self, 2));
    CHECK_OK(faults_async_error(comm));
    _exit(EXIT_SUCCESS);
}

STATUS_TEST(waits, a_failed_communicator_shows_its_error, 3, ON_A_HOST_OF_ITS_OWN,
            .victims = RANK_BIT(1))
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == 1)
        raise(SIGKILL);
    AWAIT(faults_async_error(comm));
    if (self->rank == 0) {
        struct answer answer = ask("");

        CHECK_SAYS(answer, ": failed\n    rank 1 (host 0, pid %d) died", rank_pid(self, 1));
        CHECK(answer.exit_status == 1);
    }
    rank_barrier(self);
    LcclCommDestroy(comm);
}

STATUS_TEST(waits, ranks_that_wait_in_init_are_listed, 4, ON_A_HOST_OF_ITS_OWN)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    if (self->rank == 2)
        ask_until("In init for * s: ranks 0-1, 3 of 4.");
    CHECK_OK(LcalCommInitRank(id, self->size, self->rank, &comm));
    rank_barrier(self);
    if (self->rank == 2)
        CHECK(!says(ask(""), "In init"));
    finish(comm);
}

STATUS_TEST(waits, ranks_that_have_finished_are_no_trouble, 12, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = faults_join(self);

    if (self->rank == 0)
        CHECK(ask_until(": healthy\n    ranks 1-2, 4, 8, 10-11 (host 0) have left").exit_status ==
              0);
    CHECK_OK(LcclCommDestroy(comm));
}
