/* Seeded mixtures of the even collectives and sends. A failure prints the call. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "support/files.h"
#include "support/job.h"
#include "support/strict_provider.h"
#include "support/trial.h"

TestSuite(random, .timeout = 600);

enum { STREAMS = 3, MAX_IN_FLIGHT = 16 };

static void finish_all(aclrtStream streams[STREAMS], struct trial *trials, int count)
{
    for (int i = 1; i < STREAMS; i++)
        CHECK_OK(aclrtSynchronizeStream(streams[i]));
    for (int i = 0; i < count; i++)
        trial_finish(&trials[i]);
}

/* Each rank picks its own streams, memories, pauses and moments to synchronise. */
static void make_calls(const struct rank *self, LcalCommPtr comm)
{
    static uint64_t common = 1;
    uint64_t own = trial_random(&common) + self->rank;
    int calls = *(const int *)self->argument;
    aclrtStream streams[STREAMS] = {NULL};
    struct trial trials[MAX_IN_FLIGHT];
    int in_flight = 0;

    for (int i = 1; i < STREAMS; i++)
        CHECK_OK(aclrtCreateStream(&streams[i]));
    for (int call = 0; call < calls; call++) {
        struct trial *trial = &trials[in_flight++];

        *trial = trial_draw_with_shifts(&common, &own, self->size, 2 * MIB);
        if (call % 3 == 0) {
            trial->payload = PAYLOAD_FLAGS;
            trial->seed = trial_random(&common) % (call + 1);
        }
        trial_prepare(trial, comm);
        if (trial_random(&own) % 512 == 0)
            usleep(trial_random(&own) % 2000);
        CHECK_OK(trial_call(trial, streams[trial_random(&own) % STREAMS]));
        if (in_flight == MAX_IN_FLIGHT || trial_random(&own) % 6 == 0) {
            finish_all(streams, trials, in_flight);
            in_flight = 0;
        }
    }
    finish_all(streams, trials, in_flight);
    for (int i = 1; i < STREAMS; i++)
        CHECK_OK(aclrtDestroyStream(streams[i]));
}

static void mix(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    make_calls(self, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(random, a_hundred_thousand_calls_are_exact)
{
    cr_assert(job_run(mix, (struct job){3, .seconds = 400, .argument = &(int){100000}}));
}

Test(random, two_ranks_are_exact)
{
    cr_assert(job_run(mix, (struct job){2, .seconds = 400, .argument = &(int){20000}}));
}

static void every_algorithm_is_exact(const struct rank *self)
{
    rank_for_each_algorithm(self, make_calls);
}

TEST_ON_EACH_BACKEND(random, every_algorithm_is_exact, .size = 5, .seconds = 400,
                     .argument = &(int){300})

static void mix_on_provider(const struct rank *self)
{
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm = rank_join(self);

    LcalPrintDFX2Log(comm);
    const char *text = files_read(log);
    const char *provider = getenv("FI_PROVIDER");
    CHECK(provider);
    CHECK_SAYS(text, "provider=");
    CHECK(!strstr(text, "ofi_rxm") == !strstr(provider, "ofi_rxm"));
    make_calls(self, comm);
    trial_run_each((struct trial){.count = 700001, .type = HCCL_DATA_TYPE_FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

static void try_provider(const char *provider)
{
    setenv("FI_PROVIDER", provider, true);
    for (int registered = 0; registered < 2; registered++) {
        provider_demands_registration = registered;
        cr_assert(job_run(mix_on_provider, (struct job){3, JOB_FABRIC, .argument = &(int){1000}}));
    }
}

/* libfabric 1.17 calls it net, and 2.x tcp. */
Test(random, the_fabric_is_exact_on_native_tcp_with_and_without_registration)
{
    try_provider("net,tcp");
}

Test(random, the_fabric_is_exact_on_rxm_with_and_without_registration)
{
    try_provider("tcp;ofi_rxm");
}
