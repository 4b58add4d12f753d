/* Times an FP32 AllReduce with each compression, in alternating rounds, and measures its error.
 * The inputs are normally distributed, and every stretch of them has a scale of its own, from 1e-6
 * to 1e3. With LCCL_LINK_SPEED it compares each time with the least in which that link
 * could carry the exact call. */
#include <math.h>
#include <stdio.h>

#include "harness/job.h"
#include "harness/timing.h"
#include "lcal_ext.h"

enum { COMPRESSIONS = 3, STRETCH = 50000, ROUNDS = 7, CALLS_A_ROUND = 2 };

struct data {
    int64_t count;
    float *input;
    float *output;
    double *exact; /* the sum in FP64, which is never compressed */
};

static void fill(const struct job *job, struct data *data)
{
    unsigned short state[3] = {job->rank, 1, 2};

    for (int64_t i = 0; i < data->count; i++) {
        double normal = sqrt(-2 * log(1 - erand48(state))) * cos(2 * M_PI * erand48(state));

        data->exact[i] = data->input[i] =
            (float)(normal * pow(10, (double)(i / STRETCH * 7 % 10 - 6)));
    }
    job_sum(job, data->exact, (int)data->count);
}

static double worst_error(const struct data *data)
{
    double worst = 0;

    for (int64_t first = 0; first < data->count; first += STRETCH) {
        double error = 0, size = 0;

        for (int64_t i = first; i < first + STRETCH && i < data->count; i++) {
            error += pow(data->output[i] - data->exact[i], 2);
            size += pow(data->exact[i], 2);
        }
        worst = fmax(worst, sqrt(error / size));
    }
    return worst;
}

static double time_calls(const struct job *job, const struct data *data, int calls)
{
    job_barrier(job);

    double start = timing_microseconds();
    for (int call = 0; call < calls; call++)
        fail_on_error(LcclAllReduce(data->input, data->output, data->count, HCCL_DATA_TYPE_FP32,
                                    HCCL_REDUCE_SUM, job->comm, NULL),
                      "LcclAllReduce");

    double time = (timing_microseconds() - start) / calls;
    job_max(job, &time, 1);
    return time;
}

/* In microseconds; 0 if the link's speed is not given. */
static double wire_limit(const struct job *job, int64_t bytes)
{
    const char *gbits = getenv("LCCL_LINK_SPEED");
    LcalLevels levels;

    fail_on_error(LcalCommGetLevels(job->comm, job->rank, &levels), "LcalCommGetLevels");
    double hosts = levels.hostInJob.count;
    if (hosts == 1)
        fail(EXIT_USAGE, "the job has one host, where nothing is compressed");
    return gbits ? 2 * (hosts - 1) / hosts * 8 * (double)bytes / strtod(gbits, NULL) / 1e3 : 0;
}

static void compare(const struct job *job, const struct data *data)
{
    static const char *const names[COMPRESSIONS] = {"none", "bf16", "int8"};
    double times[COMPRESSIONS][ROUNDS], errors[COMPRESSIONS] = {0};
    double limit = wire_limit(job, data->count * (int64_t)sizeof(float));

    for (int round = 0; round < ROUNDS; round++) {
        for (LcalCompression each = 0; (int)each < COMPRESSIONS; each++) {
            fail_on_error(LcalCommSetCompression(job->comm, each), "LcalCommSetCompression");
            times[each][round] = time_calls(job, data, CALLS_A_ROUND);
            if (round == 0)
                errors[each] = worst_error(data);
        }
    }
    if (job->rank != 0)
        return;
    printf("%-6s %10s %12s %12s %22s\n", "format", "time (ms)", "over none", "over wire",
           "worst RMS error (%)");
    for (int each = 0; each < COMPRESSIONS; each++) {
        double time = timing_median(times[each], ROUNDS);

        printf("%-6s %10.2f %12.2f %12.2f %22.4f\n", names[each], time / 1e3,
               timing_median(times[0], ROUNDS) / time, limit / time, 100 * errors[each]);
    }
}

static bool run_rank(const struct job *job)
{
    size_t bytes = job->options->sizes[0];
    size_t count = bytes / sizeof(float);
    struct data data = {(int64_t)count, fail_on_null(malloc(bytes), bytes),
                        fail_on_null(malloc(bytes), bytes),
                        fail_on_null(malloc(2 * bytes), 2 * bytes)};

    fill(job, &data);
    compare(job, &data);
    free(data.input);
    free(data.output);
    free(data.exact);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail(EXIT_USAGE, "give the call's size in MiB, as in compress_perf 16");

    int64_t bytes = (int64_t)options_parse_integer("the size in MiB", argv[1], 1, 1024) << 20;
    job_run(&(struct options){.sizes = &bytes, .threads = 1}, run_rank);
    return EXIT_SUCCESS;
}
