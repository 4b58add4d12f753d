#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "support/faults.h"
#include "support/internals.h"

TestSuite(process, .timeout = TEST_SECONDS);

static atomic_int signals_caught;

static void count_signal(int number)
{
    (void)number;
    signals_caught++;
}

static void work_under_a_timer(const struct rank *self)
{
    struct itimerval millisecond = {{0, 1000}, {0, 1000}};
    LcalCommPtr smaller;

    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &millisecond, NULL) == 0);
    LcalCommPtr comm = faults_join(self);
    for (int call = 0; call < 20; call++)
        CHECK_OK(faults_sum(comm, call % 4 ? SMALL : LARGE));
    rank_barrier(self);
    internals_options(comm)->timeout = SECOND / 4;
    if (self->rank == 0)
        CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_TIMEOUT, "");
    rank_barrier(self);
    internals_options(comm)->timeout = 60 * SECOND;
    CHECK_OK(LcalCommShrink(comm, &smaller));
    CHECK_OK(faults_sum(smaller, SMALL));
    CHECK_OK(LcclCommDestroy(smaller));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0 && signals_caught > 0);
}

FAULT_TEST(process, a_1_khz_timer_disturbs_neither_work_nor_deadlines)
{
    cr_assert(job_run(work_under_a_timer,
                      (struct job){3, backend, .environment = ENVIRONMENT("LCCL_DEBUG=none")}));
}

static void fork_loaders(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    atomic_int *told = self->scratch;
    int32_t value = 0;
    int status;
    pid_t child = fork();

    if (child == 0) {
        CHECK_ERROR(
            LcclAllReduce(&value, &value, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL),
            LCAL_ERROR_PARA_CHECK_FAIL, "fork");
        CHECK_ERROR(LcalCommAbort(comm), LCAL_ERROR_PARA_CHECK_FAIL, "fork");
        CHECK_ERROR(LcclCommDestroy(comm), LCAL_ERROR_PARA_CHECK_FAIL, "fork");
        _exit(EXIT_SUCCESS);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(faults_sum(comm, LARGE));
    rank_barrier(self);

    if (self->rank == 1 && fork() == 0) {
        alarm(2 * self->job->seconds);
        AWAIT(*told == self->size - 1);
        _exit(EXIT_SUCCESS);
    }
    if (self->rank == 1)
        raise(SIGKILL);
    CHECK_BLAME(faults_sum(comm, SMALL), LCAL_ERROR_PEER_LOST, self, 1);
    ++*told;
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(process, a_forked_child_is_refused_and_does_not_hide_its_parents_death)
{
    cr_assert(
        job_run(fork_loaders, (struct job){3, backend, .victims = RANK_BIT(1), .seconds = 60}));
}

static void init_and_destroy(const struct rank *self)
{
    enum { WARM_UP = 10, SPARE_MAPPINGS = 32 }; /* for the C library's arenas and cached stacks */
    int rounds = *(const int *)self->argument;
    struct holdings before = {0};

    for (int round = -WARM_UP; round < rounds; round++) {
        LcalCommPtr comm;

        if (round == 0)
            before = faults_holdings();
        CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
        CHECK_OK(faults_sum(comm, SMALL));
        CHECK_OK(LcclCommDestroy(comm));
    }
    struct holdings after = faults_holdings();
    CHECK(after.descriptors == before.descriptors);
    CHECK(after.threads == before.threads);
    CHECK_THAT(after.mappings <= before.mappings + SPARE_MAPPINGS, "%d mappings grew to %d",
               before.mappings, after.mappings);
}

FAULT_TEST(process, rounds_of_init_and_destroy_hold_nothing_back)
{
    int rounds = backend == JOB_WINDOW ? 500 : 50;

    cr_assert(job_run(init_and_destroy, (struct job){backend == JOB_MIXED ? 3 : 2, backend,
                                                     .argument = &rounds, .seconds = 200}));
}

static void keep_handlers(const struct rank *self)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGPIPE};
    struct sigaction action = {.sa_handler = count_signal};

    for (int i = 0; i < COUNT_OF(numbers); i++)
        CHECK(sigaction(numbers[i], &action, NULL) == 0);
    LcalCommPtr comm = faults_join(self);
    if (self->rank == 2)
        raise(SIGKILL);
    CHECK_BLAME(faults_sum(comm, LARGE), LCAL_ERROR_PEER_LOST, self, 2);
    CHECK_OK(LcclCommDestroy(comm));
    for (int i = 0; i < COUNT_OF(numbers); i++)
        CHECK(sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler == count_signal);
    CHECK(signals_caught == 0);
}

Test(process, signal_handlers_stay_and_a_death_raises_no_sigpipe_on_shm_fabric_or_mixed)
{
    for (enum job_backend backend = 0; backend < JOB_BACKENDS; backend++)
        cr_assert(job_run(keep_handlers,
                          (struct job){3, backend, .cold_fabric = true, .victims = RANK_BIT(2)}));
}

static void reuse_device_memory(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    char *last = NULL;
    int reuses = 0;

    for (uint64_t seed = 0; seed < 12; seed++) {
        struct trial trial = {ALLREDUCE,
                              LARGE << seed / 4,
                              HCCL_DATA_TYPE_INT32,
                              .seed = seed,
                              .send_memory = MEMORY_DEVICE,
                              .receive_memory = MEMORY_DEVICE};

        trial_prepare(&trial, comm);
        reuses += trial.send == last;
        last = trial.send;
        CHECK_OK(trial_call(&trial, NULL));
        trial_finish(&trial);
    }
    CHECK(reuses > 0);
    CHECK_OK(LcclCommDestroy(comm));
}

FAULT_TEST(process, peers_never_read_what_a_reused_address_held)
{
    cr_assert(job_run(reuse_device_memory, (struct job){3, backend}));
}
