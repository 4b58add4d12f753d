/* The counts that lccl-info prints, against what a real job's links carry. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "collectives/verify/counts.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(counted_bytes, .timeout = 300);

enum { RANKS = 5, MOST_ON_A_HOST = 3 };

static const int hosts[RANKS] = {0, 1, 0, 1, 0};

/* With each rank on a NUMA node of its own, every byte that is sent crosses. */
static double counted_bytes(const struct algorithm *algorithm, struct call call)
{
    struct transport_shape shape = transport_shape(RANKS, MOST_ON_A_HOST);
    struct place places[RANKS];
    struct call_counts counts;
    struct layout layout;

    for (int rank = 0; rank < RANKS; rank++)
        places[rank] = (struct place){hosts[rank], {-1, -1, -1}, rank};
    CHECK_OK(layout_build(places, RANKS, &layout));
    CHECK_OK(
        counts_of_call(&(struct counted_job){places, &layout, &shape}, algorithm, &call, &counts));
    layout_free(&layout);
    return counts.numa_bytes;
}

static uint64_t bytes_sent_by_all(const struct rank *self, LcalCommPtr comm)
{
    uint64_t total = 0;

    for (int peer = 0; peer < self->size; peer++) {
        uint64_t bytes;

        CHECK_OK(LcalCommGetBytesSent(comm, peer, &bytes));
        total += bytes;
    }
    ((uint64_t *)self->scratch)[self->rank] = total;
    rank_barrier(self);
    total = 0;
    for (int rank = 0; rank < self->size; rank++)
        total += ((uint64_t *)self->scratch)[rank];
    rank_barrier(self);
    return total;
}

/* Several slices, the last of them ragged, and partial results that are wider than the type. */
static void compare(const struct rank *self, LcalCommPtr comm)
{
    const struct algorithm *algorithm;

    CHECK_OK(algorithm_parse(getenv("LCCL_ALGO"), COLLECTIVE_COUNT, &algorithm));
    for (enum collective collective = 0; algorithm && collective <= ALLTOALL; collective++) {
        const struct collective_traits *traits = &collective_traits[collective];
        struct trial trial = {collective, traits->block_per_rank ? 100003 : 500009,
                              HCCL_DATA_TYPE_BFP16, .root = traits->rooted ? 3 : 0};

        if (!algorithm->write[collective] || collective == BARRIER)
            continue;
        uint64_t before = bytes_sent_by_all(self, comm);
        trial_run(trial, comm);
        double sent = (double)(bytes_sent_by_all(self, comm) - before);
        double counted = counted_bytes(
            algorithm, call_make(collective, trial.count, trial.type, trial.op, trial.root));
        CHECK_THAT(sent == counted, "%s by %s sent %.0f bytes, not %.0f", traits->title,
                   algorithm->name, sent, counted);
    }
}

JOB_TEST(counted_bytes, every_algorithm_sends_exactly_what_is_counted, RANKS, JOB_MIXED, hosts,
         .environment = ENVIRONMENT("LCCL_TOPO=flat"))
{
    rank_for_each_algorithm(self, compare);
}
