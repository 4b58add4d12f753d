#include "collectives/exec/engine.h"

#include <stdlib.h>

#include "collectives/exec/action.h"
#include "device_emu/heap.h"
#include "transport/shm/segment.h"

enum { MAX_POLLS = 8 };

/* ---- Slices ---- */

static inline void start_slice(const struct engine *engine, struct lane *lane, size_t slice)
{
    const struct compiled_call *compiled = engine->compiled;

    lane->slice = slice;
    lane->action = lane->schedule->actions;
    lane->advance = slice * compiled->slicing.stride;
    lane->start[INPUT] = engine->buffers[INPUT];
    lane->start[OUTPUT] = engine->buffers[OUTPUT];
    if (slice) {
        lane->start[INPUT] += lane->advance * type_size(compiled->call.type);
        lane->start[OUTPUT] += lane->advance * type_size(call_output_type(&compiled->call));
    }
}

static int flush(struct engine *engine, struct lane *lane)
{
    for (const struct action *action = lane->schedule->actions; action < lane->action; action++) {
        for (int i = 0; i < action->recipient_count; i++) {
            struct link *link = action->to[i];
            int status = link->needs_flush ? link->calls->flush(link) : 0;

            if (status)
                return engine_await(engine, link, status);
        }
    }
    lane->needs_flush = lane->scratch_lent = false;
    return 0;
}

/* Returns an enum progress for the slice, or an error code. */
static inline int run_slice(struct engine *engine, struct lane *lane)
{
    const struct compiled_call *compiled = engine->compiled;
    const struct action *before = lane->action;
    size_t next = lane->slice + compiled->lanes;
    bool last = next >= compiled->slicing.count;
    int status = actions_run(engine, lane);

    if (!status && lane->needs_flush && (last || lane->scratch_lent))
        status = flush(engine, lane);
    if (status)
        return status < 0 ? status : lane->action == before ? PROGRESS_STUCK : PROGRESS_MOVED;
    if (last) {
        lane->slice = next;
        engine->lanes_left--;
    } else {
        start_slice(engine, lane, next);
    }
    return PROGRESS_DONE;
}

static inline int run_lanes(struct engine *engine)
{
    const struct compiled_call *compiled = engine->compiled;
    bool moved = false;

    for (struct lane *lane = engine->lanes; lane < engine->lanes + compiled->lanes; lane++) {
        int progress =
            lane->slice < compiled->slicing.count ? run_slice(engine, lane) : PROGRESS_STUCK;

        if (progress < 0)
            return progress;
        if (!engine->lanes_left)
            return PROGRESS_DONE;
        moved |= progress != PROGRESS_STUCK;
    }
    return moved ? PROGRESS_MOVED : PROGRESS_STUCK;
}

/* What the transport finishes may belong to another call, so only the lanes can report progress. */
int engine_advance_slices(struct engine *engine)
{
    for (int polls = 1;; polls++) {
        int progress = run_lanes(engine);

        if (progress <= PROGRESS_DONE || !engine->compiled->uses_fabric ||
            !transport_progress(engine->transport) || progress == PROGRESS_MOVED ||
            polls == MAX_POLLS)
            return progress;
    }
}

/* ---- Calls ---- */

static void free_lists(struct lane *lane)
{
    free((void *)lane->sources);
    free(lane->formats);
    free(lane->targets);
    free(lane->send_buffers);
}

static __attribute__((cold)) int provide_lists(struct lane *lane, int max_peers)
{
    free_lists(lane);
    lane->sources = calloc(max_peers, sizeof(*lane->sources));
    lane->formats = calloc(max_peers, sizeof(*lane->formats));
    lane->targets = calloc(max_peers + 1, sizeof(*lane->targets)); /* also the kept one */
    lane->send_buffers = calloc(max_peers, sizeof(*lane->send_buffers));
    lane->max_peers =
        lane->sources && lane->formats && lane->targets && lane->send_buffers ? max_peers : 0;
    return lane->max_peers ? 0 : error_no_memory("a call");
}

static void free_scratch(struct lane *lane)
{
    if (lane->scratch_bytes)
        heap_free(lane->start[SCRATCH]);
    lane->scratch_bytes = 0;
}

/* Scratch is device memory so that it can be lent. Only what is touched costs memory. */
static __attribute__((cold)) int provide_scratch(struct lane *lane)
{
    size_t bytes = 2 * lane->schedule->scratch_bytes;

    free_scratch(lane);
    TRY(heap_allocate(bytes, (void **)&lane->start[SCRATCH]));
    lane->scratch_bytes = bytes;
    return 0;
}

/* A sender may be waiting to hear, so it is told even if there is nothing to expose. */
static void expose_output(const struct engine *engine, const struct schedule *schedule)
{
    char *output = engine->compiled->dense ? engine->buffers[OUTPUT] : NULL;

    for (const struct action *action = schedule->actions; action < schedule->end; action++)
        if (action->receives_final)
            action->from[0]->calls->expose(action->from[0], engine->signature, output,
                                           engine->compiled->output_bytes);
}

/* What is folded in place has just been read, so its stores bring nothing into the caches. */
static size_t footprint(const struct compiled_call *compiled, bool in_place)
{
    if (!in_place)
        return compiled->input_bytes + compiled->output_bytes;
    return collective_traits[compiled->call.collective].reduces ? 0 : compiled->output_bytes;
}

static int prepare_large_call(struct engine *engine)
{
    struct compiled_call *compiled = engine->compiled;
    bool in_place = ranges_overlap((uintptr_t)engine->buffers[INPUT], compiled->input_bytes,
                                   (uintptr_t)engine->buffers[OUTPUT], compiled->output_bytes);

    engine->min_lending = in_place ? LEND_ALWAYS : LEND_OUT_OF_PLACE;
    store_policy_begin(&compiled->store_policy, footprint(compiled, in_place),
                       engine->transport->local_size);
    for (int index = 0; index < compiled->lanes; index++)
        expose_output(engine, &compiled->schedules[index]);
    return 0;
}

int engine_begin_lanes(struct engine *engine, const void *input, void *output)
{
    const struct compiled_call *compiled = engine->compiled;

    engine->buffers[INPUT] = (char *)input;
    engine->buffers[OUTPUT] = output;
    engine->lanes_left = compiled->brief ? 0 : compiled->lanes;
    for (int index = 0; index < compiled->lanes; index++) {
        struct lane *lane = &engine->lanes[index];

        lane->schedule = &compiled->schedules[index];
        if (lane->schedule->max_peers > lane->max_peers)
            TRY(provide_lists(lane, lane->schedule->max_peers));
        if (lane->schedule->scratch_bytes > lane->scratch_bytes)
            TRY(provide_scratch(lane));
        start_slice(engine, lane, index);
    }
    return compiled->large ? prepare_large_call(engine) : 0;
}

void engine_give_up(struct engine *engine)
{
    transport_give_up(engine->transport);
    if (engine->lanes_left)
        segment_revoke(engine->transport->segment, engine->buffers[OUTPUT],
                       engine->compiled->output_bytes);
    engine->lanes_left = 0;
}

void engine_close(struct engine *engine)
{
    for (struct lane *lane = engine->lanes; lane < engine->lanes + MAX_LANES; lane++) {
        free_scratch(lane);
        free_lists(lane);
    }
}
