#include "measure.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "lcal_ext.h"
#include "pattern.h"
#include "timing.h"

enum { USUAL_ROUNDS = 9, FEWEST_ROUNDS = 3, FEWEST_CALLS = 2 };
static const double side_seconds = 0.15; /* past this, a side gets fewer rounds */

/* A side at work on a point. */
struct runner {
    const struct job *job;
    const struct point *point;
    const struct type *type;
    int (*function)(const struct call *call);
    struct call call;
    LcalCompression compression;
    int64_t send_count;
    int recv_blocks;
    int64_t phase; /* where in its pattern the latest input starts */
    int calls;     /* in a round */
    int64_t wrong;
    double rounds[MAX_ROUNDS];
    struct pattern input;
};

LcalCompression measure_compression(const struct point *point, const struct side *side)
{
    LcalCompression compression = LCAL_COMPRESS_NONE;

    if (side->comm && point->op)
        fail_on_error(LcalCommGetCompression(side->comm, point->collective->name, point->bytes,
                                             side->type->code, point->op->code, &compression),
                      "LcalCommGetCompression");
    return compression;
}

static void runner_init(struct runner *runner, const struct job *job, const struct point *point,
                        enum place place, const struct side *side)
{
    const struct collective *collective = point->collective;
    int64_t block_bytes = point->count * point->type->size;
    struct call *call = &runner->call;

    runner->job = job;
    runner->point = point;
    runner->type = side->type;
    runner->compression = measure_compression(point, side);
    runner->function = side->comm ? collective->lccl : collective->mpi;
    *call = (struct call){
        .send = side->buffers->send,
        .recv = side->buffers->recv,
        .count = block_bytes / side->type->size,
        .type = side->type->code,
        .op = point->op ? point->op->code : HCCL_REDUCE_RESERVED,
        .root = point->root,
        .rank = job->rank,
        .ranks = job->ranks,
        .in_place = place == IN_PLACE || collective->one_buffer,
        .comm = side->comm,
        .stream = side->comm ? job->stream : NULL,
    };
    if (call->in_place) {
        char *own_block = side->buffers->recv + job->rank * block_bytes;
        bool gathers = collective->recv_per_rank && !collective->send_per_rank;
        bool scatters = collective->send_per_rank && !collective->recv_per_rank;

        call->send = gathers ? own_block : side->buffers->recv;
        /* MPI leaves a rank's share of a reduction at the start of the buffer. */
        call->recv =
            scatters && (side->comm || !collective->reduces) ? own_block : side->buffers->recv;
    }
    runner->send_count = call->count * (collective->send_per_rank ? job->ranks : 1);
    runner->recv_blocks = collective->recv_per_rank ? job->ranks : 1;
    pattern_make(&runner->input, side->type, point->op, job->rank, job->ranks);
}

/* Gives the seconds spent inside the calls. MPI ends the job by itself on an error. */
static double run_calls(struct runner *runner, int calls)
{
    struct call *call = &runner->call;
    int64_t total = 0;

    for (int i = 0; i < calls; i++) {
        int64_t start;
        int code;

        if (runner->point->root == ROOT_ROTATES && ++call->root == runner->job->ranks)
            call->root = 0;
        /* An unchanged input would stay in the cache of a peer that reads it in place. */
        pattern_write(&runner->input, ++runner->phase, runner->send_count, call->send);
        start = timing_nanoseconds();
        code = runner->function(call);
        if (call->stream && code == LCAL_SUCCESS)
            code = aclrtSynchronizeStream(call->stream);
        total += timing_nanoseconds() - start;
        if (code != LCAL_SUCCESS)
            fail_on_error(code, runner->point->collective->name);
    }
    return (double)total * 1e-9;
}

static void check_latest_call(struct runner *runner)
{
    const struct job *job = runner->job;
    const struct call *call = &runner->call;
    bool receives = !runner->point->collective->only_root_receives || job->rank == call->root;
    struct pattern expected;

    for (int block = 0; receives && block < runner->recv_blocks; block++) {
        struct origin origin = runner->point->collective->origin(call, block);
        int64_t first = runner->phase + origin.block * call->count;
        const char *found = (char *)call->recv + block * call->count * runner->type->size;

        pattern_make(&expected, runner->type, runner->point->op, origin.rank, job->ranks);
        runner->wrong +=
            runner->compression
                ? pattern_count_beyond_bound(runner->type, runner->point->op, job->ranks,
                                             runner->compression, first, call->count, found)
                : pattern_count_wrong(&expected, first, call->count, found);
    }
    if (!call->in_place)
        runner->wrong +=
            pattern_count_wrong(&runner->input, runner->phase, runner->send_count, call->send);
}

static void warm_up(struct runner *runner)
{
    const struct options *options = runner->job->options;

    for (int i = 0; i < options->checked_calls; i++) {
        /* Another side may have left the right answer here. */
        memset(runner->call.recv, 0xa5,
               runner->recv_blocks * runner->call.count * runner->type->size);
        run_calls(runner, 1);
        check_latest_call(runner);
    }
    run_calls(runner, options->warmup_calls);
}

/* Sets the calls in a round, and gives the seconds that the round should take. */
static double fit_round(struct runner *runner)
{
    double round_seconds = runner->job->options->round_seconds;

    for (int calls = 1;; calls *= 4) {
        int64_t start;
        double seconds;

        job_barrier(runner->job);
        start = timing_nanoseconds();
        run_calls(runner, calls);
        seconds = (double)(timing_nanoseconds() - start) * 1e-9;
        job_max(runner->job, &seconds, 1);
        /* A few calls that took about a round may just have been interrupted. */
        if (seconds > 4 * round_seconds || (seconds > round_seconds / 8 && calls > 4)) {
            runner->calls = (int)fmax(FEWEST_CALLS, calls * round_seconds / seconds);
            return seconds / calls * runner->calls;
        }
    }
}

static int plan_rounds(const struct options *options, struct runner *runners, int count)
{
    double longest = options->round_seconds;

    for (struct runner *runner = runners; runner < runners + count; runner++) {
        warm_up(runner);
        runner->calls = options->calls;
        if (!runner->calls)
            longest = fmax(longest, fit_round(runner));
    }
    if (options->rounds)
        return options->rounds;
    return (int)fmax(FEWEST_ROUNDS, fmin(USUAL_ROUNDS, side_seconds / longest)) | 1;
}

/* Gives the mean seconds of a call. Ranks that compete for their cores are a thousand times faster
 * while their time slices coincide, so a round may end far sooner than it was fitted to. */
static double run_round(struct runner *runner)
{
    const struct options *options = runner->job->options;
    int calls = runner->calls;
    double seconds = run_calls(runner, calls);

    for (; options->extend_rounds && calls <= INT_MAX / 2; calls *= 2) {
        double longest = seconds;

        job_max(runner->job, &longest, 1);
        if (longest >= options->round_seconds / 2)
            break;
        seconds += run_calls(runner, calls);
    }
    return seconds / calls;
}

static void average_over_ranks(const struct job *job, double *times, int count)
{
    enum average average = job->options->average;
    double factor = average == AVERAGE_LEAST  ? -1
                    : average == AVERAGE_MEAN ? 1.0 / job->ranks
                                              : average == AVERAGE_GREATEST || job->rank == 0;

    for (int i = 0; i < count; i++)
        times[i] *= factor;
    (average == AVERAGE_MEAN ? job_sum : job_max)(job, times, count);
    for (int i = 0; i < count; i++)
        times[i] = fabs(times[i]);
}

static struct result conclude(struct runner *runner, int rounds)
{
    double wrong = (double)runner->wrong;

    average_over_ranks(runner->job, runner->rounds, rounds);
    job_sum(runner->job, &wrong, 1);
    return (struct result){
        .seconds = timing_median(runner->rounds, rounds),
        /* The sum may have come through the very library that is wrong. */
        .wrong = (int64_t)fmax(wrong, (double)runner->wrong),
    };
}

void measure_point(const struct job *job, const struct point *point, enum place place,
                   const struct side *sides, int side_count, struct result *results)
{
    struct runner *runners =
        fail_on_null(calloc(side_count, sizeof(*runners)), side_count * sizeof(*runners));
    int rounds;

    for (int side = 0; side < side_count; side++)
        runner_init(&runners[side], job, point, place, &sides[side]);
    rounds = plan_rounds(job->options, runners, side_count);
    for (int round = 0; round < rounds; round++) {
        for (struct runner *runner = runners; runner < runners + side_count; runner++) {
            job_barrier(job);
            runner->rounds[round] = run_round(runner);
            if (round == rounds - 1 && job->options->checked_calls)
                check_latest_call(runner);
        }
    }
    for (int side = 0; side < side_count; side++)
        results[side] = conclude(&runners[side], rounds);
    free(runners);
}
