/* `lccl-info status` on a job with three faults at once. It prints what the command says. */
#include "integration/status/ask.h"
#include "support/faults.h"
#include "support/packet_loss.h"

TestSuite(stuck_job, .timeout = 460);

enum { RANKS = 64, ON_A_HOST = 8, ASLEEP = 3, STOPPED = 20, FIRST_CUT_OFF = 56, CALLS = 5 };

/* The rank that makes no call stands in for the user. */
static void look_in(const struct rank *self)
{
    faults_await_stop(self, STOPPED);
    sleep(1);

    int64_t began = clock_now();
    struct answer answer = ask_until("Barrier #6: ranks 0-2, 4-19, 21-55 have waited");
    dprintf(STDOUT_FILENO, "%slccl-info status took %.2f s\n", answer.text,
            clock_seconds(clock_now() - began));
    CHECK_SAYS(answer, "64 ranks, 5 collective calls: unreachable\n");
    CHECK_SAYS(answer, "for rank 3 (host 0, pid %d), which is alive and has not made the call;",
               getpid());
    CHECK_SAYS(answer, "for rank 20 (host 2, pid %d), which is stopped;", rank_pid(self, STOPPED));
    CHECK_SAYS(answer, "for ranks 56-63 (host 7), which are unreachable\n");
    CHECK(answer.exit_status == 1);
}

static void get_stuck(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    atomic_bool *is_mended = self->scratch;

    for (int call = 0; call < CALLS; call++)
        CHECK_OK(LcclBarrier(comm, NULL));
    rank_barrier(self);
    if (self->rank == FIRST_CUT_OFF)
        CHECK(loss_set(ALL_PACKETS));
    rank_barrier(self);
    if (self->rank == STOPPED)
        raise(SIGSTOP);
    if (self->rank == ASLEEP) {
        look_in(self);
        kill(rank_pid(self, STOPPED), SIGCONT);
        *is_mended = true;
    }
    if (self->rank == FIRST_CUT_OFF) {
        while (!*is_mended)
            usleep(10000);
        CHECK(loss_end());
    }
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(stuck_job, a_sleeper_a_stopped_rank_and_a_lost_host_among_64_are_named_and_the_job_goes_on)
{
    int hosts[RANKS];

    SKIP_WITHOUT_NAMESPACES();
    SKIP_WITHOUT_COMMAND();
    for (int rank = 0; rank < RANKS; rank++)
        hosts[rank] = rank / ON_A_HOST;
    cr_assert(job_run(get_stuck, (struct job){RANKS, JOB_MIXED, hosts, true,
                                              .environment = ENVIRONMENT("LCCL_HOST_TIMEOUT=300"),
                                              .seconds = 400}));
}
