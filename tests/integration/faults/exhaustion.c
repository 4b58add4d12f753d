#include <fcntl.h>
#include <sys/resource.h>

#include "bootstrap/address.h"
#include "integration/faults/failing_allocator.h"
#include "support/faults.h"

TestSuite(exhaustion, .timeout = TEST_SECONDS);

enum { RANKS = 3, MAX_DESCRIPTORS = 1024, COUNT = 1 << 16 };

struct round {
    atomic_int last_failed;
    bool bit; /* the shortage made itself felt */
};

struct shortage {
    int rank;
    void (*begin)(int round);
    bool (*end)(int code);
};

static int sum(LcalCommPtr comm, int rank, int count)
{
    static int32_t data[COUNT];

    for (int i = 0; i < count; i++)
        data[i] = i + rank;
    int code = LcclAllReduce(data, data, count, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL);
    for (int i = 0; !code && i < count; i++)
        CHECK(data[i] == RANKS * i + RANKS * (RANKS - 1) / 2);
    return code;
}

/* Either every rank gets the right sums, or every rank gets an error. */
static void play_round(const struct rank *self, int number)
{
    const struct shortage *shortage = self->argument;
    struct round *round = self->scratch;
    LcalUniqueId id = rank_share_id(self, 0);
    int64_t began = clock_now();
    LcalCommPtr comm;

    if (self->rank == shortage->rank)
        shortage->begin(number);
    rank_barrier(self); /* or the bootstrap server could use up what was left for the rank */
    int code = LcalCommInitRank(id, self->size, self->rank, &comm);
    code = code ? code : sum(comm, self->rank, 1);
    code = code ? code : sum(comm, self->rank, COUNT);
    if (self->rank == shortage->rank)
        round->bit = shortage->end(code);
    CHECK_THAT(clock_now() - began < 25 * SECOND, "round %d waited for a timeout: %s", number,
               LcalGetLastError());
    if (code)
        round->last_failed = number;
    rank_barrier(self);
    AWAIT(round->last_failed != number || code || faults_async_error(comm));
    rank_barrier(self);
    if (comm)
        CHECK_OK(LcclCommDestroy(comm));
    CHECK(round->bit || !code);
}

/* libfabric loses a socket that is still connecting when its endpoint closes. Unlike the library's
 * own, it lacks close-on-exec. */
static int count_own_descriptors(void)
{
    int count = 0;

    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) == FD_CLOEXEC;
    return count;
}

static void run_short(const struct rank *self)
{
    const struct round *round = self->scratch;
    int number = 0;

    CHECK_OK(LcclCommDestroy(faults_join(self)));
    struct holdings before = faults_holdings();
    int own_before = count_own_descriptors();
    do
        play_round(self, ++number);
    while (round->bit);
    CHECK(number > 3);
    struct holdings after = faults_holdings();
    CHECK(after.threads == before.threads);
    CHECK(count_own_descriptors() == own_before);
    CHECK(self->job->backend != JOB_WINDOW || after.descriptors == before.descriptors);
}

static bool survives(enum job_backend backend, struct shortage shortage)
{
    return job_run(run_short, (struct job){RANKS, backend, .argument = &shortage, .seconds = 200,
                                           .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=30",
                                                                      "LCCL_TIMEOUT=30")});
}

static bool end_scarcity(int code)
{
    (void)code;
    return scarcity_end();
}

Test(exhaustion, any_allocation_of_the_bootstrap_servers_process_may_fail)
{
    cr_assert(survives(JOB_WINDOW, (struct shortage){0, scarcity_begin, end_scarcity}));
}

/* Rank 1 has links of both kinds. */
Test(exhaustion, any_allocation_of_a_rank_in_a_mixed_job_may_fail)
{
    cr_assert(survives(JOB_MIXED, (struct shortage){1, scarcity_begin, end_scarcity}));
}

static struct rlimit usual_limit;

/* A rank needs one descriptor to tell the others. */
static void allow_descriptors(int count)
{
    int limit = 0;

    for (; count; limit++)
        count -= fcntl(limit, F_GETFD) < 0;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual_limit.rlim_max}) == 0);
}

static bool restore_descriptors(int code)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
    /* libfabric does not always say why it fails. */
    if (code && !strstr(LcalGetLastError(), "fabric"))
        CHECK_ERROR(code, LCAL_ERROR_OUT_OF_MEMORY, "ulimit -n");
    return code;
}

Test(exhaustion, the_bootstrap_servers_process_may_have_any_limit_on_descriptors)
{
    cr_assert(survives(JOB_WINDOW, (struct shortage){0, allow_descriptors, restore_descriptors}));
}

static void read_own_id(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    struct bootstrap_address address;

    allow_descriptors(0);
    int code = bootstrap_address_from_id(&id, &address);
    restore_descriptors(0);
    CHECK_OK(code);
    CHECK(address.is_local);
}

/* The server may hold the last one for a moment. A rank that failed here could tell nobody. */
Test(exhaustion, the_maker_of_an_id_needs_no_descriptor_to_find_its_server)
{
    cr_assert(job_run(read_own_id, (struct job){1, JOB_WINDOW}));
}

FAULT_TEST(exhaustion, a_rank_may_have_any_limit_on_descriptors)
{
    cr_assert(survives(backend, (struct shortage){1, allow_descriptors, restore_descriptors}));
}
