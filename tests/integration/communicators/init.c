/* Every way to make a communicator. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "support/files.h"
#include "support/job.h"
#include "support/port.h"
#include "support/trial.h"

TestSuite(init, .timeout = 120);

static void use(LcalCommPtr comm, int rank, int size, uint64_t seed)
{
    CommArgs *args;

    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK(args->rank == rank && args->rankSize == size);
    trial_run_each((struct trial){.count = 3000,
                                  .type = HCCL_DATA_TYPE_FP32,
                                  .root = size - 1,
                                  .seed = seed,
                                  .send_memory = rank % 2},
                   comm);
    CHECK_OK(LcclCommDestroy(comm));
}

static void any_rank_may_make_the_id(const struct rank *self)
{
    for (int maker = 0; maker < self->size; maker++) {
        LcalCommPtr comm;

        CHECK_OK(LcalCommInitRank(rank_share_id(self, maker), self->size, self->rank, &comm));
        use(comm, self->rank, self->size, maker);
    }
}

TEST_ON_EACH_BACKEND(init, any_rank_may_make_the_id, .size = 3)

static void the_maker_of_an_id_need_not_be_a_rank(const struct rank *self)
{
    int size = self->size - 1;
    LcalUniqueId id = rank_share_id(self, size);
    LcalCommPtr comm = NULL;

    if (self->rank < size)
        CHECK_OK(LcalCommInitRank(id, size, self->rank, &comm));
    rank_barrier(self);
    if (comm)
        use(comm, self->rank, size, 0);
}

TEST_ON_EACH_BACKEND(init, the_maker_of_an_id_need_not_be_a_rank, .size = 4)

JOB_TEST(init, the_three_calls_for_domain_0_meet_again_and_again, .size = 3)
{
    for (int round = 0; round < 9; round++) {
        LcalCommPtr comm;

        if ((self->rank + round) % 3 == 0)
            CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
        else if ((self->rank + round) % 3 == 1)
            CHECK_OK(LcalCommInit(self->rank, self->size, &comm));
        else
            CHECK_OK(LcalCommInitRankWithDomain(0, self->size, self->rank, &comm));
        use(comm, self->rank, self->size, round);
    }
}

static void domains_are_separate(const struct rank *self)
{
    int domain = self->rank % 2 ? 65535 : 1;
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankWithCustDomainSize(domain, 1, 2, self->rank / 2, &comm, domain == 1));
    use(comm, self->rank / 2, 2, domain);
}

TEST_ON_EACH_BACKEND(init, domains_are_separate, .size = 4)

JOB_TEST(init, an_address_joins_mixed_hosts_and_warns_without_a_secret, .size = 3,
         .backend = JOB_MIXED)
{
    enum { DOMAIN = 7 };
    int log = files_provide("LCCL_DEBUG_FILE", "");
    int *port = self->scratch;
    char address[32];

    if (self->rank == 0)
        *port = port_reserve();
    rank_barrier(self);
    snprintf(address, sizeof(address), "127.0.0.1:%d", *port - DOMAIN);
    setenv("LCAL_COMM_ID", address, true);
    for (int secret = 1; secret >= 0; secret--) {
        LcalCommPtr comm;

        setenv("LCCL_SECRET", secret ? "ours" : "", true);
        CHECK_OK(LcalCommInitRankWithDomain(DOMAIN, self->size, self->rank, &comm));
        use(comm, self->rank, self->size, secret);
        if (self->rank == 0)
            CHECK((strstr(files_read(log), "LCCL_SECRET") == NULL) == secret);
    }
}

enum { THREADS = 6 };

static void *join_as_thread(void *argument)
{
    int number = *(int *)argument;

    for (int round = 0; round < 3; round++) {
        LcalCommPtr comm;

        CHECK_OK(LcalCommInitThread(number / 2, THREADS / 2, number % 2 ? "odd" : "even", &comm));
        use(comm, number / 2, THREADS / 2, number % 2);
    }
    return NULL;
}

/* Two processes use the same strings at once. */
JOB_TEST(init, threads_meet_by_a_string_within_their_process, .size = 2)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];

    for (int i = 0; i < THREADS; i++) {
        numbers[i] = (i + self->rank) % THREADS;
        CHECK(pthread_create(&threads[i], NULL, join_as_thread, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

enum { HANDLES = 4, QUEUED = 3 };

/* All the calls of one handle are queued before the next handle gets any. */
static void drive(LcalCommPtr comms[HANDLES], const int32_t devices[HANDLES], uint64_t seed)
{
    struct trial trials[HANDLES][QUEUED];
    uint64_t own = seed;

    for (int turn = 0; turn < HANDLES; turn++) {
        int rank = (int)((seed / 2 + (seed % 2 ? turn : HANDLES - turn)) % HANDLES);
        uint64_t common = seed;

        for (int i = 0; i < QUEUED; i++) {
            trials[rank][i] = trial_draw(&common, &own, HANDLES, 2 * MIB);
            trials[rank][i].count += seed % 5 ? 0 : 20000;
            trial_prepare(&trials[rank][i], comms[rank]);
            CHECK_OK(trial_call(&trials[rank][i], NULL));
        }
    }
    for (int rank = 0; rank < HANDLES; rank++) {
        CHECK_OK(aclrtSetDevice(devices[rank]));
        CHECK_OK(aclrtSynchronizeStream(NULL));
        for (int i = 0; i < QUEUED; i++)
            trial_finish(&trials[rank][i]);
    }
}

static void drive_all(const struct rank *self)
{
    int32_t devices[HANDLES] = {5, 0, 7, 2};
    LcalCommPtr comms[HANDLES];

    (void)self;
    CHECK_OK(LcalCommInitAll(HANDLES, devices, comms));
    for (uint64_t seed = 0; seed < 24; seed++)
        drive(comms, devices, seed);
    for (int rank = 0; rank < HANDLES; rank++)
        CHECK_OK(LcclCommDestroy(comms[rank]));
}

Test(init, one_thread_drives_all_handles_in_any_order_on_shm)
{
    cr_assert(job_run(drive_all, (struct job){1, JOB_WINDOW}));
}

Test(init, one_thread_drives_all_handles_in_any_order_on_the_fabric)
{
    cr_assert(job_run(drive_all, (struct job){1, JOB_FABRIC}));
}
