/* The counts of a call's work, against formulas; and bounds on those of the plans that `auto`
 * chooses when each rank has a core. */
#include "collectives/verify/counts.h"

#include "collectives/select/selector.h"
#include "fixtures.h"

TestSuite(counts, .timeout = 120);

#define FOUR_NODES_OF_TWO "synthetic:package:4 numa:1 core:2 pu:1"

static const enum collective even_collectives[] = {
    ALLREDUCE, ALLGATHER, REDUCESCATTER, BROADCAST, BARRIER, REDUCE, GATHER, SCATTER, ALLTOALL};

struct counted {
    struct call_counts counts;
    const char *algorithm;
};

/* An FP32 call of at least so many bytes, whose root is the last rank. */
static struct counted count_call(const struct job *job, const char *name,
                                 enum collective collective, size_t bytes)
{
    const struct layout *layout = &job->layout;
    const struct collective_traits *traits = &collective_traits[collective];
    struct transport_shape shape = transport_shape(
        layout->size, level_most_members(&layout->levels[LEVEL_RANK], &layout->levels[LEVEL_HOST]));
    size_t unit = sizeof(float) * (traits->block_per_rank ? layout->size : 1);
    struct call call =
        call_make(collective, collective == BARRIER ? 0 : (int64_t)divide_up(bytes, unit),
                  HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, traits->rooted ? layout->size - 1 : 0);
    struct selector selector = {0};

    selector_fit(&selector, layout, &shape, 1);
    const struct algorithm *algorithm =
        algorithm_named(name) ?: selector_choose_for_call(&selector, &call);
    struct counted counted = {.algorithm = algorithm->name};
    assert_ok(counts_of_call(&(struct counted_job){job->places, layout, &shape}, algorithm, &call,
                             &counted.counts));
    return counted;
}

#define expect_count(count, wanted)                                                                \
    cr_expect_float_eq(count, wanted, 1e-9, "%s is %g", #count, count)

/* ---- Counting ---- */

Test(counts, a_ring_allreduce_takes_what_the_textbook_says)
{
    struct job job = job_on_machine(FOUR_NODES_OF_TWO, 8);
    struct call_counts counts = count_call(&job, "ring", ALLREDUCE, 8 * KIB).counts;

    expect_count(counts.most[COUNT_MESSAGES], 2 * 14);
    expect_count(counts.most[COUNT_COPIES], 14 / 8.0 + 1);
    expect_count(counts.most[COUNT_LINES], 2 * 14 + 14 * 16);
    cr_expect_arr_eq(counts.mean, counts.most, sizeof(counts.most));
    cr_expect_eq(counts.numa_nodes, 4);
    expect_count(counts.numa_bytes, 4 * 14 * KIB);
    expect_count(counts.least_numa_bytes, 2 * 3 * 8 * KIB);
    layout_free(&job.layout);
}

Test(counts, a_message_is_staged_once_for_all_local_peers_and_once_for_each_other)
{
    struct job job = job_even(8, 2);
    struct call_counts counts = count_call(&job, "oneshot", BROADCAST, KIB).counts;

    expect_count(counts.most[COUNT_MESSAGES], 7);
    expect_count(counts.mean[COUNT_MESSAGES], 2 * 7 / 8.0);
    expect_count(counts.most[COUNT_COPIES], 1 + 4);
    expect_count(counts.mean[COUNT_COPIES], (1 + 4 + 7) / 8.0);
    expect_count(counts.mean[COUNT_LINES], (3 + 3 * (1 + 16)) / 8.0);
    expect_count(counts.numa_bytes, 4 * KIB);
    layout_free(&job.layout);
}

Test(counts, a_tiny_payload_touches_no_line_but_its_cell)
{
    struct job job = job_even(2, 1);

    expect_count(count_call(&job, "oneshot", ALLREDUCE, 40).counts.most[COUNT_LINES], 2);
    expect_count(count_call(&job, "oneshot", ALLREDUCE, 44).counts.most[COUNT_LINES], 3);
    layout_free(&job.layout);
}

Test(counts, every_slice_counts_and_the_last_only_for_what_it_holds)
{
    struct job job = job_on_machine(FOUR_NODES_OF_TWO, 8);

    for (size_t bytes = 100004; bytes < 20 * MIB; bytes = 3 * bytes + 4) {
        expect_count(count_call(&job, "tree", ALLREDUCE, bytes).counts.mean[COUNT_COPIES],
                     count_call(&job, "tree", ALLREDUCE, 4 * MIB).counts.mean[COUNT_COPIES]);
        expect_count(count_call(&job, "hierarchical", ALLREDUCE, bytes).counts.numa_bytes,
                     2 * 3 * bytes);
    }
    layout_free(&job.layout);
}

Test(counts, the_least_between_nodes_is_what_must_cross)
{
    /* The root is alone on its node. In AlltoAll, 6 ranks send 5 blocks away, and it sends 6. */
    const int blocks[COLLECTIVE_COUNT] = {
        [ALLREDUCE] = 2 * 3 * 7, [ALLGATHER] = 3 * 7,   [REDUCESCATTER] = 3 * 7,
        [BROADCAST] = 3 * 7,     [REDUCE] = 3 * 7,      [GATHER] = 6,
        [SCATTER] = 6,           [ALLTOALL] = 6 * 5 + 6};
    struct job job = job_on_machine(FOUR_NODES_OF_TWO, 7);

    for (int i = 0; i < COUNT_OF(even_collectives); i++)
        expect_count(count_call(&job, "auto", even_collectives[i], 7 * KIB).counts.least_numa_bytes,
                     blocks[even_collectives[i]] * KIB);
    layout_free(&job.layout);
}

/* ---- Bounds ---- */

/* For each doubling of the ranks, the busiest may have ten more messages for each 128 KiB, which is
 * the longest; two more copies of the buffer; and ten more lines, besides those of reading a buffer
 * that is not the least 2.5 times. Where a rank needs data from every peer, it may instead have
 * four messages or lines for each. */
static double bound_on(enum rank_count count, enum collective collective, int ranks, size_t bytes)
{
    int doublings = __builtin_ctz(ranks);
    double messages =
        collective == ALLGATHER || collective == ALLTOALL ? 4 * ranks : 10 * doublings;
    size_t longest_messages = divide_up(bytes, 128 * KIB);
    size_t lines = bytes / CACHE_LINE;

    if (count == COUNT_COPIES)
        return 2 * doublings;
    return messages * (double)longest_messages +
           (count == COUNT_LINES ? 2.5 * doublings * (double)lines : 0);
}

static void expect_within_bounds(const char *setting, int ranks, size_t bytes)
{
    const char *const names[RANK_COUNTS] = {"messages", "copies", "lines"};
    struct job job = job_on_machine(setting, ranks);

    for (int i = 0; i < COUNT_OF(even_collectives); i++) {
        enum collective collective = even_collectives[i];
        struct counted counted = count_call(&job, "auto", collective, bytes);

        for (enum rank_count count = 0; count < RANK_COUNTS; count++) {
            double bound = bound_on(count, collective, ranks, bytes);

            cr_expect_leq(counted.counts.most[count], bound,
                          "%s of %zu bytes by %s, %d ranks on %s: %g %s, over %g",
                          collective_traits[collective].name, bytes, counted.algorithm, ranks,
                          setting, counted.counts.most[count], names[count], bound);
        }
    }
    layout_free(&job.layout);
}

Test(counts, a_ranks_work_grows_as_log_p_or_in_allgather_and_alltoall_as_p)
{
    const int ranks[] = {8, 32, 128, 256};
    const size_t sizes[] = {8, 64 * KIB, 16 * MIB};

    for (int i = 0; i < COUNT_OF(ranks); i++) {
        for (int j = 0; j < COUNT_OF(sizes); j++) {
            expect_within_bounds("flat", ranks[i], sizes[j]);
            expect_within_bounds("synthetic:package:2 numa:2 l3:8 core:8 pu:1", ranks[i], sizes[j]);
        }
    }
}

/* A tenth more is the rule. It is a fifth where a package has fewer nodes in use than another, or a
 * node has one rank: there the tiers pass some shares from node to node within a package. */
static void expect_few_crossings(const char *setting, int ranks, bool is_full)
{
    struct job job = job_on_machine(setting, ranks);

    for (int i = 0; i < COUNT_OF(even_collectives); i++) {
        struct counted counted = count_call(&job, "auto", even_collectives[i], 16 * MIB);
        double limit = is_full && counted.counts.numa_nodes < ranks ? 1.1 : 1.2;

        cr_expect_leq(counted.counts.numa_bytes, limit * counted.counts.least_numa_bytes,
                      "%s by %s, %d ranks on %s: %.2f times the least",
                      collective_traits[even_collectives[i]].name, counted.algorithm, ranks,
                      setting, counted.counts.numa_bytes / counted.counts.least_numa_bytes);
    }
    layout_free(&job.layout);
}

static void expect_few_crossings_when_full_or_not(const char *setting, int cores)
{
    expect_few_crossings(setting, cores, true);
    expect_few_crossings(setting, cores * 3 / 4, false);
}

Test(counts, a_large_call_sends_about_the_least_between_numa_nodes)
{
    for_each_machine(expect_few_crossings_when_full_or_not);
}
