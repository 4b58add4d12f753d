/* Results that are known in advance, at every length and in every instruction set. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "support/reference.h"
#include "unit/collectives/fold/sets.h"

TestSuite(numbers, .timeout = 120);

enum { MAX_SOURCES = 5, LONGEST = 300 };

static const HcclDataType floats[] = {HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_BFP16,
                                      HCCL_DATA_TYPE_FP32, HCCL_DATA_TYPE_FP64};

struct example {
    HcclDataType type;
    HcclReduceOp op;
    int source_count;
    double values[MAX_SOURCES];
    double result;
    int divisor;
};

static void check(struct example example)
{
    static uint64_t inputs[MAX_SOURCES][LONGEST], expected[LONGEST], output[LONGEST];
    size_t size = reference_size(example.type);
    const char *sources[MAX_SOURCES];
    char *target = (char *)output;

    for (int s = 0; s <= example.source_count; s++) {
        bool is_source = s < example.source_count;
        uint64_t bits =
            reference_encode(example.type, is_source ? example.values[s] : example.result);
        char *buffer = (char *)(is_source ? inputs[s] : expected);
        for (size_t i = 0; i < LONGEST; i++)
            memcpy(buffer + i * size, &bits, size);
        if (is_source)
            sources[s] = buffer;
    }

    for (const struct fold_set *set = first_set(); set; set = next_set(set)) {
        fold_kernel *kernel = fold_set_find(set, example.type, example.type, example.op);
        for (size_t count = 1; count <= LONGEST; count++) {
            memset(output, 0x5a, sizeof output);
            kernel(&(struct fold){sources, &target, example.source_count, 1, 0, example.divisor,
                                  count * size});
            cr_assert(memcmp(output, expected, count * size) == 0,
                      "%s: type %d, op %d, %zu elements are not %g", set->name, example.type,
                      example.op, count, example.result);
        }
    }
}

Test(numbers, integers_wrap)
{
    check((struct example){HCCL_DATA_TYPE_INT16, HCCL_REDUCE_SUM, 2, {16384, 16384}, -32768, 1});
    check((struct example){HCCL_DATA_TYPE_INT32, HCCL_REDUCE_PROD, 2, {65536, 32768}, -0x1p31, 1});
    check((struct example){HCCL_DATA_TYPE_UINT8, HCCL_REDUCE_SUM, 2, {200, 100}, 44, 1});
}

Test(numbers, sources_are_combined_from_left_to_right)
{
    check((struct example){HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, 4, {1e8, 1, -1e8, 1}, 1, 1});
}

Test(numbers, narrow_floats_are_rounded_once)
{
    for (int position = 0; position < 5; position++) {
        struct example example = {
            HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, 5, {1, 1, 1, 1, 1}, 260, 1};
        example.values[position] = 256;
        check(example);
    }
    check((struct example){HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM, 3, {2048, 1, 1}, 2050, 1});
    check((struct example){HCCL_DATA_TYPE_FP16, LCCL_REDUCE_AVG, 2, {65504, 65504}, 65504, 2});
}

Test(numbers, ties_round_to_even)
{
    check((struct example){HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, 2, {256, 1}, 256, 1});
    check((struct example){HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, 2, {258, 1}, 260, 1});
    check((struct example){HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM, 2, {2048, 1}, 2048, 1});
    check((struct example){HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM, 2, {65504, 16}, INFINITY, 1});
}

Test(numbers, nan_in_any_source_wins_max_and_min)
{
    for (int i = 0; i < COUNT_OF(floats); i++) {
        for (int position = 0; position < 3; position++) {
            struct example example = {floats[i], HCCL_REDUCE_MAX, 3, {INFINITY, 1, -INFINITY}, NAN,
                                      1};
            example.values[position] = NAN;
            check(example);
            example.op = HCCL_REDUCE_MIN;
            check(example);
        }
    }
}

Test(numbers, negative_zero_is_less_than_zero_in_either_order)
{
    for (int i = 0; i < COUNT_OF(floats); i++) {
        check((struct example){floats[i], HCCL_REDUCE_MAX, 2, {-0.0, 0.0}, 0.0, 1});
        check((struct example){floats[i], HCCL_REDUCE_MAX, 2, {0.0, -0.0}, 0.0, 1});
        check((struct example){floats[i], HCCL_REDUCE_MIN, 2, {-0.0, 0.0}, -0.0, 1});
        check((struct example){floats[i], HCCL_REDUCE_MIN, 2, {0.0, -0.0}, -0.0, 1});
    }
}

Test(numbers, an_average_truncates_and_its_divisor_may_exceed_the_type)
{
    check((struct example){HCCL_DATA_TYPE_INT64, LCCL_REDUCE_AVG, 2, {-3, -4}, -3, 2});
    check((struct example){HCCL_DATA_TYPE_INT8, LCCL_REDUCE_AVG, 2, {-64, -64}, -1, 128});
    check((struct example){HCCL_DATA_TYPE_UINT8, LCCL_REDUCE_AVG, 2, {100, 100}, 0, 4096});
}

Test(numbers, a_result_that_fits_survives_partial_results_that_do_not)
{
    const HcclDataType bfp16 = HCCL_DATA_TYPE_BFP16;
    const double big = 0x1.8p127;

    check(
        (struct example){bfp16, HCCL_REDUCE_SUM, 5, {big, big, -big, -big, 0x1p-133}, 0x1p-133, 1});
    check((struct example){bfp16, LCCL_REDUCE_AVG, 2, {big, big}, big, 2});
    check((struct example){bfp16, HCCL_REDUCE_PROD, 4, {0x1p-130, 0x1p-120, big, 0x1p123}, 1.5, 1});
    check((struct example){HCCL_DATA_TYPE_FP32, LCCL_REDUCE_AVG, 3, {big, big, big}, big, 3});
    check(
        (struct example){HCCL_DATA_TYPE_FP64, LCCL_REDUCE_AVG, 2, {1.5e308, 1.5e308}, 1.5e308, 2});
    check((struct example){HCCL_DATA_TYPE_INT8, LCCL_REDUCE_AVG, 3, {-128, -128, -127}, -127, 3});
    check((struct example){HCCL_DATA_TYPE_INT64, LCCL_REDUCE_AVG, 2, {0x1p62, 0x1p62}, 0x1p62, 2});
}

Test(numbers, a_sum_of_fp32_overflows_as_ieee_says)
{
    check((struct example){
        HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, 3, {3e38, 3e38, -3e38}, INFINITY, 1});
}

Test(numbers, an_average_is_a_division_and_not_a_product_with_the_reciprocal)
{
    check((struct example){HCCL_DATA_TYPE_FP32, LCCL_REDUCE_AVG, 2, {40, 1}, 1, 41});
    check((struct example){HCCL_DATA_TYPE_FP64, LCCL_REDUCE_AVG, 2, {48, 1}, 1, 49});
}
