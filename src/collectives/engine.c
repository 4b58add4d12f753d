#include "collectives/engine.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device_emu/heap.h"

#define USUAL_CACHE (32 * MIB)

/* ---- Where blocks are ---- */

static bool is_cut_freely(const struct engine *engine)
{
    return !engine->route->traits->block_per_rank;
}

static void start_slice(const struct engine *engine, struct lane *lane)
{
    const struct route *route = engine->route;
    const struct plan *plan = &lane->program->plan;
    size_t blocks = is_cut_freely(engine) ? plan->blocks : 1;
    size_t offset = lane->slice * route->piece * blocks;

    lane->step = plan->steps;
    lane->start[INPUT] = engine->buffers[INPUT] + offset;
    lane->start[OUTPUT] = engine->buffers[OUTPUT] + offset;
    lane->left = route->count_bytes - MIN(offset, route->count_bytes);
    lane->piece = is_cut_freely(engine) ? route->piece : MIN(route->piece, lane->left);
    lane->outbox_used = false;
}

static size_t run_bytes(const struct engine *engine, const struct lane *lane, const struct run *run)
{
    size_t before = is_cut_freely(engine) ? run->block * lane->piece : 0;
    size_t bytes = run->count * lane->piece;

    return is_cut_freely(engine) ? MIN(bytes, lane->left - MIN(before, lane->left)) : bytes;
}

/* Where a run's block number `index` lies in a buffer. */
static char *locate(const struct engine *engine, const struct lane *lane, const struct run *run,
                    int index, enum buffer buffer)
{
    if (buffer == SCRATCH)
        return lane->start[SCRATCH] + (run->scratch + index) * lane->piece;
    if (is_cut_freely(engine))
        return lane->start[buffer] + run->block * lane->piece;
    return lane->start[buffer] +
           engine->router.layout->rank_at[run->block + index] * engine->strides[buffer];
}

/* ---- One step ---- */

/* A step under way. */
struct job {
    const struct step *step;
    const struct run *runs;
    struct link *const *from;
    struct link *const *to;
    struct parcel parcel;
    bool fills_outbox;
};

static int await(struct engine *engine, const struct link *link, int status)
{
    engine->awaited = link;
    return status;
}

/* Says what the links may do with the result besides staging it. */
static void weigh_lending(const struct engine *engine, struct lane *lane, struct job *job)
{
    const struct step *step = job->step;
    const struct run *run = job->runs;
    struct parcel *parcel = &job->parcel;
    bool contiguous = step->run_count == 1 && (run->count == 1 || is_cut_freely(engine));
    bool forwards = step->operand_count == 1 && !job->from[0];
    uint64_t offset;

    if (contiguous && step->lending >= engine->least_lending)
        parcel->loan = locate(engine, lane, run, 0, step_copy(step, run));
    if (contiguous && step->lands) {
        size_t block = is_cut_freely(engine) ? run->block * lane->piece
                                             : engine->router.layout->rank_at[run->block] *
                                                   engine->route->count_bytes;

        parcel->landing = lane->start[OUTPUT] - engine->buffers[OUTPUT] + block;
        parcel->push = step->operand_count > 1;
    }
    bool shared = parcel->loan && heap_locate(parcel->loan, parcel->bytes, &offset);

    /* A root with one receiver has nothing else to do, so it writes every other slice itself. */
    if (shared && forwards && step->lands && step->recipient_count == 1 &&
        engine->route->traits->rooted && lane->slice % 2)
        parcel->push = parcel->patient = true;

    /* Rather than stage a copy for each of several peers, write one and lend that. */
    if (!shared && step->recipient_count > 1 && !lane->outbox_used &&
        engine->router.transport->neighbours > 2) {
        parcel->loan = lane->outbox;
        job->fills_outbox = true;
    }
}

static void fold_into(const struct engine *engine, struct fold *fold)
{
    if (fold->source_count > 1)
        engine->route->kernel(fold);
    else if (fold->target_count)
        fold_copy(fold);
}

/* Folds one stretch: `bytes` that lie `offset` into every message. */
static void fold_stretch(const struct engine *engine, struct lane *lane, const struct job *job,
                         const struct run *run, int index, size_t offset, size_t bytes)
{
    const struct step *step = job->step;
    bool averages = step->final && engine->route->call.op == LCCL_REDUCE_AVG;
    struct fold fold = {.sources = lane->sources,
                        .targets = lane->targets,
                        .source_count = step->operand_count,
                        .divisor = averages ? engine->router.layout->size : 1,
                        .bytes = bytes};

    if (step->own >= 0)
        lane->sources[step->own] = locate(engine, lane, run, index, run->source);
    if (run->target != NOWHERE) {
        char *kept = locate(engine, lane, run, index, run->target);

        if (step->operand_count > 1 || kept != lane->sources[0])
            lane->targets[fold.target_count++] = kept;
        fold.streamed = run->target == OUTPUT && engine->streams ? fold.target_count : 0;
    }
    for (int i = 0; i < step->recipient_count; i++) {
        const struct room *room = &lane->rooms[i];

        if (room->is_output && engine->streams && fold.streamed == fold.target_count)
            fold.streamed++;
        if (room->space)
            lane->targets[fold.target_count++] = room->space + offset;
    }
    if (job->fills_outbox)
        lane->targets[fold.target_count++] = lane->outbox + offset;
    fold_into(engine, &fold);
}

static void fold_runs(const struct engine *engine, struct lane *lane, const struct job *job)
{
    size_t offset = 0;

    for (const struct run *run = job->runs; offset < job->parcel.bytes; run++) {
        int stretches = is_cut_freely(engine) ? 1 : run->count;
        size_t bytes = is_cut_freely(engine) ? run_bytes(engine, lane, run) : lane->piece;

        for (int index = 0; index < stretches && bytes; index++) {
            fold_stretch(engine, lane, job, run, index, offset, bytes);
            offset += bytes;
            for (int i = 0; offset < job->parcel.bytes && i < job->step->operand_count; i++)
                lane->sources[i] += bytes;
        }
    }
}

static int reserve_rooms(struct engine *engine, struct lane *lane, struct job *job)
{
    bool lent = false;

    if (engine->route->large && job->parcel.bytes)
        weigh_lending(engine, lane, job);
    for (int i = 0; i < job->step->recipient_count; i++) {
        int status = job->to[i]->calls->reserve(job->to[i], &job->parcel, &lane->rooms[i]);

        if (status)
            return await(engine, job->to[i], status);
        lent |= !lane->rooms[i].space;
    }
    job->fills_outbox &= lent;
    lane->outbox_used |= job->fills_outbox;
    lane->scratch_lent |= job->fills_outbox || (lent && step_copy(job->step, job->runs) == SCRATCH);
    return 0;
}

/* Returns 0 once the step is done, LINK_AGAIN, or an error code. */
static int run_step(struct engine *engine, struct lane *lane)
{
    const struct step *step = lane->step;
    struct job job = {
        .step = step,
        .runs = lane->program->plan.runs + step->runs,
        .from = lane->program->links + step->peers,
        .to = lane->program->links + step->peers + step->operand_count,
        .parcel = {.signature = engine->signature, .landing = NO_LANDING, .answer = true},
    };

    for (int i = 0; i < step->run_count; i++)
        job.parcel.bytes += run_bytes(engine, lane, &job.runs[i]);
    /* Even an empty call exchanges its first slice, so that signatures are compared. */
    if (!job.parcel.bytes && lane->slice)
        return 0;

    for (; lane->arrived < step->operand_count; lane->arrived++) {
        struct link *link = job.from[lane->arrived];
        int status = link ? link->calls->peek(link, engine->signature, job.parcel.bytes,
                                              &lane->sources[lane->arrived])
                          : 0;
        if (status)
            return await(engine, link, status);
    }
    if (step->recipient_count)
        TRY(reserve_rooms(engine, lane, &job));
    fold_runs(engine, lane, &job);
    lane->arrived = 0;

    /* Releasing comes first: it finds out whether what was read can be trusted. */
    for (int i = 0; i < step->operand_count; i++) {
        int status = job.from[i] ? job.from[i]->calls->release(job.from[i]) : 0;

        if (status)
            return await(engine, job.from[i], status);
    }
    for (int i = 0; i < step->recipient_count; i++) {
        job.to[i]->calls->post(job.to[i], &job.parcel);
        lane->unsettled |= job.to[i]->unsettled;
    }
    return 0;
}

/* ---- Slices ---- */

static int settle(struct engine *engine, struct lane *lane)
{
    const struct program *program = lane->program;

    for (struct link **link = program->links; link < program->links + program->link_count; link++) {
        int status = *link && (*link)->unsettled ? (*link)->calls->settle(*link) : 0;

        if (status)
            return await(engine, *link, status);
    }
    lane->unsettled = lane->scratch_lent = false;
    return 0;
}

/* Returns 0 at the end of a slice, LINK_AGAIN, or an error code. */
static int run_slice(struct engine *engine, struct lane *lane, bool *moved)
{
    for (; lane->step < lane->end; lane->step++) {
        TRY(run_step(engine, lane));
        *moved = true;
    }
    bool last = lane->slice + engine->route->lanes >= engine->route->slices;
    if (lane->unsettled && (last || lane->scratch_lent))
        TRY(settle(engine, lane));
    *moved = true;
    lane->slice += engine->route->lanes;
    if (last)
        engine->lanes_left--;
    else
        start_slice(engine, lane);
    return 0;
}

int engine_advance(struct engine *engine)
{
    const struct route *route = engine->route;
    bool moved = false;

    for (struct lane *lane = engine->lanes; lane < engine->lanes + route->lanes; lane++) {
        int status = lane->slice < route->slices ? run_slice(engine, lane, &moved) : 0;

        if (status < 0)
            return status;
    }
    if (!engine->lanes_left)
        return PROGRESS_DONE;
    return transport_progress(engine->router.transport) || moved ? PROGRESS_MOVED : PROGRESS_STUCK;
}

/* ---- Calls ---- */

static int provide_lists(struct lane *lane, int most_peers)
{
    free((void *)lane->sources);
    free(lane->targets);
    free(lane->rooms);
    lane->sources = calloc(most_peers, sizeof(*lane->sources));
    lane->targets = calloc(most_peers + 2, sizeof(*lane->targets)); /* also kept, and the outbox */
    lane->rooms = calloc(most_peers, sizeof(*lane->rooms));
    if (!lane->sources || !lane->targets || !lane->rooms)
        return error_no_memory("a call");
    lane->most_peers = most_peers;
    return 0;
}

/* Scratch is device memory so that it can be lent. Only what is touched costs memory. */
static int provide_scratch(const struct engine *engine, struct lane *lane, size_t bytes)
{
    size_t outbox_bytes = round_up(engine->router.transport->shape.capacity, CACHE_LINE);

    if (lane->outbox)
        heap_free(lane->outbox);
    lane->outbox = NULL;
    lane->scratch_bytes = MAX(2 * bytes, outbox_bytes);
    TRY(heap_allocate(outbox_bytes + lane->scratch_bytes, false, (void **)&lane->outbox));
    lane->start[SCRATCH] = lane->outbox + outbox_bytes;
    return 0;
}

static void offer_output(const struct engine *engine, const struct lane *lane, size_t bytes)
{
    const struct program *program = lane->program;

    for (const struct step *step = program->plan.steps; step < lane->end; step++) {
        struct link *link = program->links[step->peers];

        if (link && step->final && step->operand_count == 1)
            link->calls->offer(link, engine->signature, engine->buffers[OUTPUT], bytes);
    }
}

static void weigh_buffers(struct engine *engine)
{
    const struct route *route = engine->route;
    const struct transport *transport = engine->router.transport;
    size_t whole = route->count_bytes * (is_cut_freely(engine) ? 1 : transport->shape.size);
    size_t input = route->traits->input == OWN_BLOCK ? route->count_bytes : whole;
    size_t output = route->traits->output == OWN_BLOCK ? route->count_bytes : whole;
    bool in_place = engine->buffers[INPUT] < engine->buffers[OUTPUT] + output &&
                    engine->buffers[OUTPUT] < engine->buffers[INPUT] + input;

    engine->least_lending = in_place ? LEND_ALWAYS : LEND_OUT_OF_PLACE;
    engine->streams = output * transport->neighbours >= engine->cache_bytes / 2 &&
                      !(in_place && route->traits->reduces);
    for (int lane = 0; lane < route->lanes; lane++)
        offer_output(engine, &engine->lanes[lane], output);
}

int engine_begin(struct engine *engine, const struct call *call, uint64_t sequence,
                 const void *input, void *output)
{
    TRY(router_find(&engine->router, call, &engine->route));
    const struct route *route = engine->route;

    engine->signature = hash_add(route->signature, sequence);
    engine->buffers[INPUT] = (char *)input;
    engine->buffers[OUTPUT] = output;
    engine->strides[INPUT] = route->traits->input == OWN_BLOCK ? 0 : route->count_bytes;
    engine->strides[OUTPUT] = route->traits->output == OWN_BLOCK ? 0 : route->count_bytes;
    engine->lanes_left = route->lanes;
    engine->streams = false;
    for (int index = 0; index < route->lanes; index++) {
        struct lane *lane = &engine->lanes[index];
        const struct program *program = &route->programs[index];
        size_t scratch = program->plan.scratch_blocks * route->piece;

        if (program->most_peers > lane->most_peers)
            TRY(provide_lists(lane, program->most_peers));
        if (scratch > lane->scratch_bytes || (route->large && !lane->outbox))
            TRY(provide_scratch(engine, lane, scratch));
        lane->program = program;
        lane->end = program->plan.steps + program->plan.step_count;
        lane->slice = index;
        start_slice(engine, lane);
    }
    if (route->large)
        weigh_buffers(engine);
    return 0;
}

void engine_give_up(struct engine *engine)
{
    transport_give_up(engine->router.transport);
    if (engine->lanes_left)
        heap_quarantine(engine->buffers[OUTPUT]);
    engine->lanes_left = 0;
}

void engine_open(struct engine *engine, const struct layout *layout,
                 const struct selector *selector, struct transport *transport)
{
    long cache_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);

    engine->router.layout = layout;
    engine->router.selector = selector;
    engine->router.transport = transport;
    engine->cache_bytes = cache_bytes > 0 ? MIN((size_t)cache_bytes, USUAL_CACHE) : USUAL_CACHE;
}

void engine_close(struct engine *engine)
{
    for (struct lane *lane = engine->lanes; lane < engine->lanes + MOST_LANES; lane++) {
        if (lane->outbox)
            heap_free(lane->outbox);
        free((void *)lane->sources);
        free(lane->targets);
        free(lane->rooms);
    }
    router_free(&engine->router);
}
