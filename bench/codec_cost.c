/* How fast one core compresses normally distributed FP32 and reads it back, in GB/s of FP32: for a
 * slice that stays in the caches, and for 16 MiB. */
#include <math.h>
#include <stdio.h>

#include "base/options.h"
#include "collectives/call.h"
#include "collectives/plan/form.h"
#include "harness/timing.h"

enum { ROUNDS = 15, LARGE_COUNT = 4 << 20, SMALL_COUNT = 32 << 10 };

static double time_conversion(struct wire_format from, const char *source, struct wire_format to,
                              char *target, size_t count)
{
    struct wide_fold wide = {{&source, &target, 1, 1, .divisor = 1},
                             count,
                             HCCL_DATA_TYPE_FP32,
                             .formats = &from,
                             .format_count = 1,
                             .result = to};
    double times[ROUNDS];

    for (int round = 0; round < ROUNDS; round++) {
        double start = timing_microseconds();

        for (size_t done = 0; done < LARGE_COUNT; done += count)
            fold_find_wide()(&wide.fold);
        times[round] = timing_microseconds() - start;
    }
    return timing_median(times, ROUNDS);
}

static double speed(double microseconds)
{
    return LARGE_COUNT * sizeof(float) / microseconds / 1e3;
}

static void measure(LcalCompression compression, size_t count, char *values, char *codes)
{
    struct call call = {.type = HCCL_DATA_TYPE_FP32, .compression = compression};
    struct formats formats = formats_of_call(&call);
    struct wire_format plain = formats.of[FORM_INPUT], compressed = formats.of[FORM_COMPRESSED];

    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)(sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48()));

    double encoding = time_conversion(plain, values, compressed, codes, count);
    double decoding = time_conversion(compressed, codes, plain, values, count);
    printf("%6s %10zu %8.1f %8.1f %8.1f\n", options_compression_name(compression),
           count * sizeof(float), speed(encoding), speed(decoding), speed(encoding + decoding));
}

int main(void)
{
    size_t bytes = LARGE_COUNT * sizeof(float);
    char *values = fail_on_null(malloc(bytes), bytes);
    char *codes = fail_on_null(malloc(bytes), bytes);

    printf("# %s kernels, GB/s of FP32\n%6s %10s %8s %8s %8s\n", fold_instruction_set(), "format",
           "bytes", "encode", "decode", "both");
    for (LcalCompression each = LCAL_COMPRESS_BF16; each <= LCAL_COMPRESS_INT8; each++) {
        measure(each, SMALL_COUNT, values, codes);
        measure(each, LARGE_COUNT, values, codes);
    }
    free(values);
    free(codes);
    return EXIT_SUCCESS;
}
