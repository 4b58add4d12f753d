/* The expected times are worked out by hand, with prices that are easy to add up. */
#include "collectives/verify/simulator.h"
#include "collectives/call.h"
#include "unit/collectives/fixtures.h"

TestSuite(simulator, .timeout = 120);

struct trial {
    const char *algorithm;
    enum collective collective;
    int ranks;
    int hosts;
    struct price price; /* between hosts; within one, all is free */
    double bandwidth;
    double bytes;
    size_t slices;
    double max_steps;
    struct call call; /* for its type and operator */
};

static double simulate(struct trial trial)
{
    struct job job = job_even(trial.ranks, trial.hosts);
    struct transport_shape shape = transport_shape(trial.ranks, trial.ranks / trial.hosts);
    struct machine machine = machine_describe(&job.layout, &shape, 1);
    struct formats formats = formats_of_call(&trial.call);
    struct machine fitted = machine_for_formats(&machine, &formats);
    struct simulator simulator = simulator_for(&fitted);
    double seconds;

    simulator.machine.prices[GROUP] = simulator.machine.prices[HOST] = (struct price){0};
    simulator.machine.prices[CLUSTER] = trial.price;
    simulator.bandwidth = trial.bandwidth ?: 1e30;
    simulator.max_steps = trial.max_steps ?: simulator.max_steps;
    assert_ok(simulator_load(&simulator, algorithm_named(trial.algorithm),
                             &(struct plan_key){trial.collective, &job.layout}));
    assert_ok(simulator_time(&simulator, trial.bytes, trial.slices ?: 1, &seconds));
    simulator_unload(&simulator);
    layout_free(&job.layout);
    return seconds;
}

#define expect_time(wanted, ...)                                                                   \
    cr_expect_float_eq(simulate((struct trial){__VA_ARGS__}), wanted, 1e-6)

Test(simulator, latency_is_paid_once_for_each_hop_of_the_longest_chain)
{
    expect_time(14, "ring", ALLREDUCE, 8, 8, {.latency = 1});
    expect_time(3, "doubling", ALLREDUCE, 8, 8, {.latency = 1});
    expect_time(2, "leaders", ALLREDUCE, 16, 4, {.latency = 1});
}

Test(simulator, both_ends_pay_for_a_message_and_its_bytes)
{
    expect_time(2 * (3 + 10 * 2) + 100, "oneshot", BROADCAST, 2, 2, {100, 3, 2}, .bytes = 10);
}

Test(simulator, lanes_overlap_their_waits_but_not_their_work)
{
    expect_time(3, "doubling", ALLREDUCE, 8, 8, {.latency = 1}, .slices = MAX_LANES);
    expect_time(6, "doubling", ALLREDUCE, 8, 8, {.latency = 1}, .slices = MAX_LANES + 1);
    expect_time(6 * MAX_LANES, "doubling", ALLREDUCE, 8, 8, {.overhead = 1}, .slices = MAX_LANES);
}

Test(simulator, a_hosts_ranks_share_its_link)
{
    expect_time(4 * 10, "doubling", ALLREDUCE, 8, 2, .bandwidth = 1, .bytes = 10);
    expect_time(10, "leaders", ALLREDUCE, 8, 2, .bandwidth = 1, .bytes = 10);
}

/* Of a block's six hops, the second and third carry FP32. */
Test(simulator, partial_results_take_the_time_of_their_format)
{
    expect_time(4 * 10 + 2 * 20, "ring", ALLREDUCE, 4, 4, .bandwidth = 1, .bytes = 40,
                .call = {.type = HCCL_DATA_TYPE_FP16});
}

Test(simulator, a_sender_waits_for_its_slots_to_come_back)
{
    expect_time(2 * 9 + 1, "ring", BROADCAST, 2, 2, {.latency = 1}, .slices = 10 * 2 * LINK_DEPTH);
}

Test(simulator, slices_that_are_not_walked_cost_about_what_they_would)
{
    const char *names[] = {"ring", "mesh", "tree", "hierarchical"};

    for (int i = 0; i < COUNT_OF(names); i++) {
        struct trial trial = {names[i], ALLREDUCE, 16, 4, {5, 3, 0.01}, 100, 1e6, 800, 1e9};
        double whole = simulate(trial);

        trial.max_steps = 2e4;
        cr_expect_float_eq(simulate(trial) / whole, 1, 0.05, "%s", names[i]);
    }
}
