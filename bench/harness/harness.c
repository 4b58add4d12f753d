#include "harness.h"

#include <stdlib.h>

#include "fail.h"
#include "pattern.h"
#include "tune.h"

struct sweep {
    const struct job *job;
    struct report report;
    struct buffers buffers;
    struct buffers mpi_buffers; /* the same, unless those are device memory */
};

/* A size rounds down to whole elements in each block, but only 0 rounds to none. */
static struct point point_at_size(struct point point, int64_t size, int ranks)
{
    int64_t unit = point.type->size * collective_blocks(point.collective, ranks);

    point.requested = size;
    point.count = size > 0 && size < unit ? 1 : size / unit;
    point.bytes = point.count * unit;
    return point;
}

/* Gives whether the point has a rival. */
static bool find_rival(const struct sweep *sweep, const struct point *point, struct side *rival)
{
    const struct options *options = sweep->job->options;
    const struct type *type = options->compare_type;

    if (options->compare_mpi) {
        *rival = (struct side){NULL, &sweep->mpi_buffers, point->type};
        return collective_mpi_accepts(point->type, point->op, point->count);
    }
    *rival = (struct side){sweep->job->comm, &sweep->buffers, type};
    return type && point->count * point->type->size % type->size == 0 &&
           (!point->op || op_accepts(point->op, type));
}

static void run_point(struct sweep *sweep, const struct point *point)
{
    struct side sides[2] = {{sweep->job->comm, &sweep->buffers, point->type}};
    int side_count = 1 + find_rival(sweep, point, &sides[1]);
    struct result results[2] = {0};
    struct row row = {*point, measure_compression(point, &sides[0])};

    for (int place = 0; place < PLACES; place++) {
        if (!options_has(sweep->job->options->places, place) ||
            (point->collective->two_buffers && place == IN_PLACE && results[0].seconds == 0))
            continue;
        if (!collective_has_one_place(point->collective) || results[0].seconds == 0)
            measure_point(sweep->job, point, place, sides, side_count, results);
        row.ours[place] = results[0];
        row.rival[place] = results[1];
    }
    report_row(&sweep->report, &row);
}

static void sweep_sizes(struct sweep *sweep, struct point model)
{
    const struct options *options = sweep->job->options;
    int count = options->size_count;
    struct point *points = fail_on_null(calloc(count, sizeof(*points)), count * sizeof(*points));

    for (int i = 0; i < count; i++)
        points[i] = point_at_size(model, options->sizes[i], sweep->job->ranks);
    if (options->tuning_file)
        tune_collective(&sweep->report, &sweep->buffers, points, count);
    else
        for (int i = 0; i < count; i++)
            run_point(sweep, &points[i]);
    free(points);
}

static void sweep_roots(struct sweep *sweep, struct point model)
{
    model.root = model.collective->rooted ? sweep->job->options->root : ROOT_ROTATES;
    if (model.root != ROOT_ALL)
        sweep_sizes(sweep, model);
    else
        for (model.root = 0; model.root < sweep->job->ranks; model.root++)
            sweep_sizes(sweep, model);
}

static void sweep_ops(struct sweep *sweep, struct point model)
{
    if (!model.collective->reduces)
        sweep_roots(sweep, model);
    else
        for (model.op = ops; model.op->name; model.op++)
            if (options_has(sweep->job->options->ops, model.op - ops) &&
                op_accepts(model.op, model.type))
                sweep_roots(sweep, model);
}

static void sweep_types(struct sweep *sweep, const struct collective *collective)
{
    const struct options *options = sweep->job->options;

    if (!options->tuning_file)
        report_heading(&sweep->report, collective);
    for (const struct type *type = types; type->name; type++)
        if (options_has(options->types, type - types))
            sweep_ops(sweep, (struct point){.collective = collective, .type = type});
}

static void sweep_collectives(struct sweep *sweep)
{
    const struct options *options = sweep->job->options;

    for (int row = 0; collectives[row].name; row++)
        if (options_has(options->collectives, row) &&
            !(options->tuning_file && collectives[row].point_to_point))
            sweep_types(sweep, &collectives[row]);
}

static bool run_rank(const struct job *job)
{
    const struct options *options = job->options;
    struct sweep sweep = {.job = job, .report = report_open(job)};
    bool mpi_apart = options->compare_mpi && options->device_memory;
    int64_t bytes = PATTERN_WIDEST * job->ranks;

    for (int i = 0; i < options->size_count; i++)
        if (options->sizes[i] > bytes)
            bytes = options->sizes[i];
    sweep.buffers = buffers_allocate(bytes, options->device_memory);
    sweep.mpi_buffers = mpi_apart ? buffers_allocate(bytes, false) : sweep.buffers;
    for (int cycle = 0; !options->cycles || cycle<options->cycles; cycle += options->cycles> 0)
        sweep_collectives(&sweep);
    if (mpi_apart)
        buffers_free(&sweep.mpi_buffers);
    buffers_free(&sweep.buffers);
    return report_close(&sweep.report);
}

/* With these nccl-tests times several groups at once, so our figures would mean something else. */
static void refuse_split(void)
{
    const char *mask = getenv("NCCL_TESTS_SPLIT_MASK");
    const char *rule = getenv("NCCL_TESTS_SPLIT");

    if ((mask && strtoul(mask, NULL, 16)) || (rule && *rule))
        fail(EXIT_USAGE,
             "NCCL_TESTS_SPLIT and NCCL_TESTS_SPLIT_MASK are not supported: unset them");
}

int harness_main(int argc, char **argv, const char *collective)
{
    struct options options = options_parse(argc, argv, collective);
    bool passed;

    refuse_split();
    if (options.tuning_file) {
        unsetenv("LCCL_ALGO");     /* the job's own communicator stands for auto */
        unsetenv("LCCL_COMPRESS"); /* a tuning file is for exact calls */
    }
    passed = job_run(&options, run_rank);
    free(options.sizes);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(EXIT_FAILURE, "cannot write the table to standard output");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
