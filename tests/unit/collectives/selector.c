#include "collectives/select/selector.h"

#include "fixtures.h"

TestSuite(selector, .timeout = 60);

#define GIB (1024 * MIB)

static struct selector selector;

static bool fit(int size, int hosts)
{
    struct job job = job_even(size, hosts);
    struct transport_shape shape = transport_shape(size, size / hosts);
    bool fits = selector_fit(&selector, &job.layout, &shape, 1);

    layout_free(&job.layout);
    return fits;
}

/* `names` are the acceptable ones. */
static void expect_choice(enum collective collective, uint64_t bytes, const char *names)
{
    const char *chosen = selector_choose(&selector, collective, bytes)->name;

    cr_expect(strstr(names, chosen), "%s of %zu bytes with %s uses %s, not %s",
              collective_traits[collective].name, (size_t)bytes, selector.shape, chosen, names);
}

static void expect_refusal(const char *setting, const char *words)
{
    expect_failure(selector_force(&selector, setting), LCAL_ERROR_PARA_CHECK_FAIL, words);
}

static uint64_t fingerprint_of(const char *setting)
{
    selector = (struct selector){0};
    assert_ok(selector_force(&selector, setting));
    return selector_fingerprint(&selector);
}

static void use_tuning_file(const char *algorithm, bool deterministic)
{
    struct options options = {.deterministic = deterministic,
                              .tuning_file = TUNING_FILES "/version_1.txt"};

    snprintf(options.algorithm, sizeof(options.algorithm), "%s", algorithm);
    assert_ok(selector_configure(&selector, &options));
}

Test(selector, a_bare_name_forces_the_collectives_that_have_it)
{
    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        assert_ok(selector_force(&selector, algorithms[i]->name));
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++)
            cr_expect_eq(selector.forced[collective],
                         algorithms[i]->write[collective] ? algorithms[i] : NULL);
    }
}

Test(selector, a_named_collective_overrides_a_bare_name_in_any_case_and_block_layout)
{
    assert_ok(selector_force(&selector, " AllReduce : RING ; mesh;broadcast:Auto;"));
    cr_expect_eq(selector.forced[ALLREDUCE], algorithm_named("ring"));
    cr_expect_eq(selector.forced[ALLGATHER], algorithm_named("mesh"));
    cr_expect_null(selector.forced[BROADCAST]);
}

Test(selector, a_bad_setting_is_named_with_the_choices)
{
    expect_refusal("rng", "in LCCL_ALGO, 'rng' is not an algorithm; use auto, ");
    expect_refusal("allsum:ring", "'allsum' is not a collective; use allreduce, ");
    expect_refusal("broadcast:doubling", "'doubling' is not an algorithm of broadcast");
    expect_refusal("allreduce:", "'' is not an algorithm of allreduce");
}

Test(selector, fingerprints_agree_when_settings_say_the_same)
{
    cr_expect_eq(fingerprint_of("allreduce:ring;broadcast:tree"),
                 fingerprint_of("BROADCAST:tree; allreduce:ring"));
    cr_expect_eq(fingerprint_of("auto"), fingerprint_of("allgather:auto"));
    cr_expect_neq(fingerprint_of("allreduce:ring"), fingerprint_of("allgather:ring"));
    cr_expect_neq(fingerprint_of("ring"), fingerprint_of("tree"));
}

Test(selector, deterministic_mode_refuses_only_reductions_out_of_rank_order)
{
    selector.deterministic = true;
    expect_refusal("ring", "forces ring for allreduce, which cannot fold in rank order");
    assert_ok(selector_force(&selector, "mesh;allgather:ring;broadcast:tree"));
}

static void check_every_choice(void)
{
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (uint64_t bytes = 0; bytes < 64 * GIB; bytes = 8 * bytes + 1) {
            const struct algorithm *usual = selector_choose(&selector, collective, bytes);

            cr_assert(usual && usual->write[collective]);
            if (!collective_traits[collective].reduces)
                continue;
            cr_assert(usual->rank_ordered || !selector.deterministic);
            cr_assert(selector_choose_direct(&selector, collective, bytes)->rank_ordered);
        }
    }
}

Test(selector, every_call_gets_an_algorithm_that_keeps_its_promises)
{
    const int jobs[][2] = {{1, 1}, {2, 1}, {2, 2}, {7, 1}, {12, 3}, {64, 1}, {64, 8}, {64, 64}};

    for (int i = 0; i < 2 * COUNT_OF(jobs); i++) {
        selector.deterministic = i % 2;
        fit(jobs[i / 2][0], jobs[i / 2][1]);
        check_every_choice();
    }
}

Test(selector, within_a_host_small_calls_take_one_step_and_large_ones_move_the_least_data)
{
    fit(4, 1);
    expect_choice(ALLREDUCE, 8, "oneshot");
    expect_choice(ALLREDUCE, 64 * MIB, "mesh ring circulant");
    fit(64, 1);
    expect_choice(ALLREDUCE, 8, "leaders doubling");
    expect_choice(ALLREDUCE, 64 * MIB, "hierarchical");
}

Test(selector, between_many_hosts_small_calls_take_logarithmic_steps)
{
    fit(64, 64);
    expect_choice(ALLREDUCE, 8, "doubling");
    expect_choice(ALLGATHER, 512, "circulant doubling");
    expect_choice(BROADCAST, 8, "tree leaders");
    expect_choice(ALLREDUCE, GIB, "ring circulant mesh");
}

Test(selector, ranks_that_share_a_host_share_its_traffic)
{
    fit(64, 8);
    expect_choice(ALLREDUCE, 4 * KIB, "leaders hierarchical");
    expect_choice(ALLREDUCE, GIB, "hierarchical ring");
}

Test(selector, a_tuning_file_beats_the_model_and_a_forced_algorithm_beats_both)
{
    use_tuning_file("allgather:tree", false);
    cr_assert(fit(8, 1));
    expect_choice(ALLREDUCE, MIB, "tree");
    expect_choice(ALLGATHER, MIB, "tree");
}

Test(selector, a_tuning_file_for_another_shape_is_set_aside)
{
    use_tuning_file("auto", false);
    cr_assert_not(fit(4, 1));
    expect_choice(ALLREDUCE, MIB, "mesh ring circulant");
}

Test(selector, a_tuning_file_cannot_break_deterministic_mode)
{
    use_tuning_file("auto", true);
    cr_assert(fit(8, 1));
    expect_choice(ALLREDUCE, MIB, "mesh oneshot");
    expect_choice(ALLGATHER, MIB, "ring");
}

Test(selector, a_slow_link_makes_a_smaller_call_spare_the_network)
{
    fit(8, 8);
    expect_choice(ALLREDUCE, 4 * KIB, "doubling leaders");
    selector.link_mbits = 100;
    fit(8, 8);
    expect_choice(ALLREDUCE, 4 * KIB, "mesh ring circulant hierarchical");
}

static double predicted_gain(LcalCompression compression, uint32_t link_mbits)
{
    struct call call = call_make(ALLREDUCE, 4 * MIB, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, 0);

    selector.link_mbits = link_mbits;
    fit(4, 4);
    call.compression = compression;
    struct formats formats = formats_of_call(&call);
    struct machine machine = machine_for_formats(&selector.machine, &formats);
    return hierarchical_algorithm.cost(&selector.machine, ALLREDUCE, 16 * MIB) /
           hierarchical_algorithm.cost(&machine, ALLREDUCE, 16 * MIB);
}

Test(selector, compression_is_predicted_to_gain_its_ratio_only_on_a_slow_link)
{
    cr_expect_float_eq(predicted_gain(LCAL_COMPRESS_BF16, 1000), 2, 0.02);
    cr_expect_float_eq(predicted_gain(LCAL_COMPRESS_INT8, 1000), 256.0 / 68, 0.04);
    cr_expect_lt(predicted_gain(LCAL_COMPRESS_BF16, 100000), 1.2);
}
