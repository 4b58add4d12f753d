/* Who sends to whom in the real plans, held against where the ranks really sit. */
#include "collectives/verify/walk.h"
#include "fixtures.h"

TestSuite(shapes, .timeout = 120);

struct edges {
    bool sends[LARGEST_JOB][LARGEST_JOB]; /* by rank */
};

static struct edges edges_of(const char *algorithm, struct plan_key key)
{
    struct plan *plans = plans_of(algorithm, key);
    const int *rank_at = key.layout->rank_at;
    struct edges edges = {0};

    for (const struct plan *plan = plans; plan < plans + key.layout->size; plan++)
        for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
            for (int i = 0; i < step->recipient_count; i++)
                edges.sends[rank_at[plan->key.self]][rank_at[step_recipients(plan, step)[i]]] =
                    true;
    walk_free_plans(plans, key.layout->size);
    return edges;
}

/* At depth 0 the units are hosts; each further depth cuts them by one more domain. */
static bool together(const struct job *job, int depth, int rank, int other)
{
    return job->places[rank].host == job->places[other].host &&
           memcmp(job->places[rank].domains, job->places[other].domains, depth * sizeof(int32_t)) ==
               0;
}

static int count_units(const struct job *job, int depth)
{
    int units = 0;

    for (int rank = 0; rank < job->layout.size; rank++) {
        int first = 0;

        while (!together(job, depth, first, rank))
            first++;
        units += first == rank;
    }
    return units;
}

static int count_crossings(const struct job *job, int depth, const struct edges *edges)
{
    int crossings = 0;

    for (int rank = 0; rank < job->layout.size; rank++)
        for (int other = 0; other < job->layout.size; other++)
            crossings += edges->sends[rank][other] && !together(job, depth, rank, other);
    return crossings;
}

static void expect_crossings(const char *algorithm, enum collective collective,
                             int (*fewest)(int units))
{
    for (int size = 2; size <= LARGEST_JOB; size++) {
        struct job job = job_uneven(size, collective);

        for (int turn = 0; turn < (collective_traits[collective].rooted ? 2 * size : 2); turn++) {
            struct plan_key key = {collective, &job.layout, .root = turn / 2, .variant = turn % 2};
            struct edges edges = edges_of(algorithm, key);

            for (int depth = 0; depth <= PLACE_DEPTH; depth++) {
                int units = count_units(&job, depth);
                int crossings = count_crossings(&job, depth, &edges);

                if (crossings != fewest(units))
                    cr_assert_fail("%s %s, %d ranks, root %d: %d crossings among %d units",
                                   algorithm, collective_traits[collective].name, size, key.root,
                                   crossings, units);
            }
        }
        layout_free(&job.layout);
    }
}

static int round_trip(int units)
{
    return units > 1 ? units : 0;
}

static int one_way(int units)
{
    return units - 1;
}

static int up_and_down(int units)
{
    return 2 * (units - 1);
}

Test(shapes, a_ring_enters_each_cache_numa_node_and_host_once)
{
    expect_crossings("ring", ALLREDUCE, round_trip);
    expect_crossings("ring", ALLGATHER, round_trip);
    expect_crossings("ring", REDUCESCATTER, round_trip);
}

Test(shapes, a_chain_enters_each_unit_but_the_roots_once)
{
    expect_crossings("ring", BROADCAST, one_way);
}

Test(shapes, a_tree_joins_each_unit_by_one_edge)
{
    expect_crossings("tree", ALLREDUCE, up_and_down);
    expect_crossings("tree", ALLGATHER, up_and_down);
    expect_crossings("tree", REDUCESCATTER, up_and_down);
    expect_crossings("tree", BROADCAST, one_way);
}

static int count_recipients(const struct edges *edges, int rank)
{
    int recipients = 0;

    for (int other = 0; other < LARGEST_JOB; other++)
        recipients += edges->sends[rank][other];
    return recipients;
}

/* A leaf of AllReduce sends to its parent alone; the top has children alone. */
Test(shapes, no_rank_has_both_a_parent_and_children_in_both_trees_of_allreduce)
{
    for (int size = 2; size <= LARGEST_JOB; size++) {
        struct job job = job_even(size, 1);
        struct edges one = edges_of("tree", (struct plan_key){ALLREDUCE, &job.layout});
        struct edges other =
            edges_of("tree", (struct plan_key){ALLREDUCE, &job.layout, .variant = 1});

        for (int rank = 0; rank < size; rank++) {
            int in_one = count_recipients(&one, rank);
            int in_other = count_recipients(&other, rank);

            cr_assert(MIN(in_one, in_other) == 1 && MAX(in_one, in_other) <= 3,
                      "rank %d of %d sends to %d and to %d", rank, size, in_one, in_other);
        }
        layout_free(&job.layout);
    }
}

/* Each tree carries half, so two sends in all are the data's size. */
Test(shapes, no_rank_sends_more_than_the_data_in_the_two_trees_of_broadcast)
{
    for (int size = 2; size <= LARGEST_JOB; size++) {
        struct job job = job_even(size, 1);
        struct plan_key key = {BROADCAST, &job.layout, .root = size / 3};
        struct edges one = edges_of("tree", key);

        key.variant = 1;
        struct edges other = edges_of("tree", key);
        for (int rank = 0; rank < size; rank++)
            cr_assert_leq(count_recipients(&one, rank) + count_recipients(&other, rank), 2,
                          "rank %d of %d", rank, size);
        layout_free(&job.layout);
    }
}
