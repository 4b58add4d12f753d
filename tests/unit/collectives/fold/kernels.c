/* Every kernel of every instruction set that this CPU has, against the reference. */
#include <criterion/criterion.h>

#include "base/arithmetic.h"
#include "unit/collectives/fold/sets.h"
#include "unit/collectives/fold/trial.h"

TestSuite(kernels, .timeout = 300);

static void for_each_kernel(void (*check)(struct trial))
{
    for (const struct fold_set *set = first_set(); set; set = next_set(set))
        for (int from = 0; from < FOLD_TYPES; from++)
            for (int to = 0; to < FOLD_TYPES; to++)
                for (int op = 0; op <= LCCL_REDUCE_BXOR; op++) {
                    fold_kernel *kernel = fold_set_find(set, from, to, op);
                    if (kernel)
                        check((struct trial){set->name,
                                             kernel,
                                             {from, to, op},
                                             .source_count = 2,
                                             .target_count = 1,
                                             .divisor = 3});
                }
}

static void try_every_short_length(struct trial trial)
{
    for (trial.count = 0; trial.count * reference_size(trial.operation.to) <= 330; trial.count++)
        for (trial.placement = 0; trial.placement < PLACEMENTS; trial.placement++)
            trial_run(trial);
}

Test(kernels, every_short_length_is_exact_between_guard_pages)
{
    for_each_kernel(try_every_short_length);
}

static struct trial with_random_targets(struct trial trial)
{
    /* Only a fold of few sources is cut into parts, and only if it is long. */
    unsigned longest = trial_random(2) ? 600 : trial.source_count > 2 ? 6000 : 40000;

    trial.count = trial_random(longest) / reference_size(trial.operation.to);
    trial.target_count = 1 + (int)trial_random(3);
    trial.streamed = (int)trial_random(trial.target_count + 1);
    trial.streams_half = trial_random(2);
    trial.placement = trial_random(PLACEMENTS);
    trial.in_place = trial.operation.from == trial.operation.to && trial_random(2);
    return trial;
}

static void try_random_shapes(struct trial trial)
{
    for (int round = 0; round < 30; round++) {
        trial.source_count =
            (trial.operation.from == trial.operation.to ? 2 : 1) + (int)trial_random(8);
        trial.divisor = trial.source_count + (int)trial_random(trial_random(2) ? 4088 : 2);
        trial_run(with_random_targets(trial));
    }
}

Test(kernels, any_mix_of_alignments_streaming_and_aliasing_is_exact)
{
    for_each_kernel(try_random_shapes);
}

static void try_every_value(struct trial trial)
{
    if (reference_size(trial.operation.from) > 2)
        return;
    trial.count = 65536;
    trial.every_value = true;
    trial.source_count = trial.operation.from == trial.operation.to ? 2 : 1;
    trial_run(trial);
}

Test(kernels, every_value_of_the_narrow_types_is_exact)
{
    for_each_kernel(try_every_value);
}

static void try_mean_of_two(struct trial trial)
{
    if (trial.operation.op != LCCL_REDUCE_AVG)
        return;
    trial.divisor = 2;
    trial.count = 1001;
    trial_run(trial);
    try_every_value(trial);
}

Test(kernels, the_mean_of_two_is_exact)
{
    for_each_kernel(try_mean_of_two);
}

static void try_most_operands(struct trial trial)
{
    if (trial.operation.op != LCCL_REDUCE_AVG || trial.operation.to != HCCL_DATA_TYPE_INT32)
        return;
    trial.count = 101;
    trial.source_count = trial.target_count = trial.divisor = 4096;
    trial.streamed = 2000;
    trial.placement = SCATTERED;
    trial_run(trial);
}

Test(kernels, a_fold_takes_4096_sources_and_targets)
{
    for_each_kernel(try_most_operands);
}

static void try_copies(const char *name, fold_kernel *copier)
{
    /* The sum of one source is that source. */
    struct trial trial = {name,
                          copier,
                          {HCCL_DATA_TYPE_UINT8, HCCL_DATA_TYPE_UINT8, HCCL_REDUCE_SUM},
                          .source_count = 1,
                          .target_count = 1};
    try_every_short_length(trial);
    for (int round = 0; round < 1000; round++)
        trial_run(with_random_targets(trial));
}

Test(kernels, a_copy_reaches_every_target_unchanged)
{
    try_copies("fold_find_copy", fold_find_copy());
    for (const struct fold_set *set = first_set(); set; set = next_set(set))
        try_copies(set->name, fold_set_copier(set));
}
