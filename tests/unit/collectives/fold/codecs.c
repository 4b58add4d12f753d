/* Compressing FP32 and reading it back, in every instruction set. */
#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "unit/collectives/fold/sets.h"

TestSuite(codecs, .timeout = 120);

enum { COUNT = 3 * FORMAT_TILE + 5 };

static const struct wire_format fp32 = {HCCL_DATA_TYPE_FP32, 4};
static const struct wire_format bf16 = {HCCL_DATA_TYPE_BFP16, 2, 0, ENCODING_CLAMPED};
static const struct wire_format int8 = {HCCL_DATA_TYPE_INT8, 1, FORMAT_SCALE_BYTES, ENCODING_SCALE};

static float given[COUNT], found[COUNT];

static void convert(const struct fold_set *set, struct wire_format from, const void *source,
                    struct wire_format to, void *target)
{
    struct wide_fold wide = {{(const char *[]){source}, (char *[]){target}, 1, 1, .divisor = 1},
                             COUNT,
                             HCCL_DATA_TYPE_FP32,
                             .formats = &from,
                             .format_count = 1,
                             .result = to};

    fold_set_wide(set)(&wide.fold);
}

/* Every set must read the same bits from what any set wrote. */
static void round_trip(struct wire_format format)
{
    char wire[sizeof(given)], again[sizeof(given)];

    convert(first_set(), fp32, given, format, wire);
    convert(first_set(), format, wire, fp32, found);
    for (const struct fold_set *set = first_set(); set; set = next_set(set)) {
        convert(set, format, wire, fp32, again);
        cr_assert(memcmp(again, (char *)found, sizeof(again)) == 0, "%s reads other bits",
                  set->name);
    }
}

static void fill(int first, int end, double size)
{
    for (int i = first; i < end; i++)
        given[i] = (float)(size * (0.5 + drand48() / 2) * (drand48() < 0.5 ? -1 : 1));
}

static void expect_within(int first, int end, double bound)
{
    for (int i = first; i < end; i++)
        cr_assert(fabs((double)found[i] - given[i]) <= bound, "element %d is %a, not %a", i,
                  found[i], given[i]);
}

Test(codecs, int8_is_within_half_a_step_at_every_size_that_fp32_has)
{
    for (int exponent = -149; exponent < 128; exponent++) {
        fill(0, COUNT, ldexp(1.97, exponent));
        round_trip(int8);
        expect_within(0, COUNT, ldexp(1.97, exponent) / 248 + FLT_TRUE_MIN / 2.0);
    }
}

Test(codecs, so_it_is_in_every_rounding_mode)
{
    static const int modes[] = {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST};

    for (int i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
        fill(0, COUNT, 1);
        given[0] = INFINITY;
        round_trip(int8);
        expect_within(1, COUNT, 1.0 / 248);
    }
}

Test(codecs, bf16_keeps_the_largest_numbers_finite)
{
    for (int i = 0; i < COUNT; i++)
        given[i] = (i % 2 ? FLT_MAX : -FLT_MAX) * (1 - (float)i / 10000);
    round_trip(bf16);
    expect_within(0, COUNT, FLT_MAX / 256.0);
}

Test(codecs, tiny_values_keep_their_precision_wherever_large_ones_begin_or_end)
{
    for (int boundary = FORMAT_TILE; boundary < 2 * FORMAT_TILE; boundary++) {
        for (int tiny_first = 0; tiny_first < 2; tiny_first++) {
            double sizes[] = {tiny_first ? 1e-6 : 10, tiny_first ? 10 : 1e-6};

            fill(0, boundary, sizes[0]);
            fill(boundary, COUNT, sizes[1]);
            round_trip(int8);
            expect_within(0, boundary, sizes[0] / 124);
            expect_within(boundary, COUNT, sizes[1] / 124);
        }
    }
}

Test(codecs, zeros_infinities_and_nans_stay_in_their_own_elements)
{
    for (int is_int8 = 0; is_int8 < 2; is_int8++) {
        fill(0, COUNT, 1);
        memset(given + FORMAT_TILE - 1, 0, (FORMAT_TILE + 2) * sizeof(float));
        given[0] = NAN;
        given[1] = INFINITY;
        given[COUNT - 1] = -INFINITY;
        round_trip(is_int8 ? int8 : bf16);
        cr_assert(isnan(found[0]) && found[1] == INFINITY && found[COUNT - 1] == -INFINITY);
        expect_within(2, COUNT - 1, 1.0 / 248);
        expect_within(FORMAT_TILE - 1, 2 * FORMAT_TILE + 1, 0);
    }
}
