#include "collectives/exec/action.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/inline.h"
#include "device_emu/heap.h"

#define LAST_LOAN_PAYS (12 * KIB) /* in a call of one slice, for the wait until it is returned */
#define OUTBOX_PAYS (16 * KIB)    /* for the wait until it is returned */
#define WORTH_GAUGING (8 * KIB)
#define MOST_PLAUSIBLE_COUNT (UINT64_C(1) << 44)

/* ---- Lending ---- */

static char *copy_of(const struct lane *lane, const struct action *action)
{
    const struct stretch *stretch = action->stretches;

    return lane->start[action->copy] +
           (action->copy == stretch->target_buffer ? stretch->target : stretch->source);
}

/* Says what the links may do with the result besides staging it. True if the loan is the outbox. */
static bool weigh_lending(const struct engine *engine, const struct lane *lane,
                          const struct action *action, struct parcel *parcel)
{
    bool rooted = collective_traits[engine->route->call.collective].rooted;
    uint64_t offset;

    if (action->lending >= engine->least_lending)
        parcel->loan = copy_of(lane, action);
    bool shared = parcel->loan && heap_locate(parcel->loan, parcel->bytes, &offset);

    if (action->landing != NO_LANDING) {
        parcel->landing = action->landing + (int64_t)(lane->advance * action->result_size);
        /* Writing to the receiver costs no more than its reading would, and spares a round trip.
         * But a root would then do all the work: it writes half for one receiver, none for more. */
        parcel->patient = shared && action->own == 0 && action->operand_count == 1 &&
                          (!rooted || (action->recipient_count == 1 && lane->slice % 2 == 0));
        parcel->push = parcel->patient || action->operand_count > 1;
    }
    if (!parcel->patient && engine->route->slicing.count == 1 &&
        parcel->bytes * action->recipient_count < LAST_LOAN_PAYS)
        parcel->loan = NULL;
    /* Rather than stage a copy for each of several peers, write one and lend that. */
    if (shared || action->recipient_count == 1 || lane->outbox_used ||
        parcel->bytes < OUTBOX_PAYS || engine->transport->neighbours <= 2)
        return false;
    parcel->loan = lane->outbox;
    return true;
}

static int reserve_rooms(struct engine *engine, struct lane *lane, const struct action *action,
                         const struct parcel *parcel)
{
    for (int i = 0; i < action->recipient_count; i++) {
        int status = action->to[i]->calls->reserve(action->to[i], parcel, &lane->rooms[i]);

        if (status)
            return engine_await(engine, action->to[i], status);
    }
    return 0;
}

/* ---- Folding ---- */

/* Null if the result is not kept, or is in its place already. */
static inline char *aim(struct lane *lane, const struct action *action,
                        const struct stretch *stretch)
{
    if (action->own >= 0)
        lane->sources[action->own] = lane->start[stretch->source_buffer] + stretch->source;
    if (stretch->target_buffer == NOWHERE)
        return NULL;
    char *kept = lane->start[stretch->target_buffer] + stretch->target;
    return action->operand_count > 1 || kept != lane->sources[0] ? kept : NULL;
}

static void add_target(struct fold *fold, char **targets, char *target, bool streamed)
{
    targets[fold->target_count++] = streamed ? targets[fold->streamed] : target;
    if (streamed)
        targets[fold->streamed++] = target;
}

/* To stream half, a copy takes turns within its targets, and a fold from one target to the next. */
static void fold_stretches(struct engine *engine, struct lane *lane, const struct action *action,
                           int rooms, bool streams_cold)
{
    bool halves = engine->streaming == STREAM_HALF && !streams_cold;
    bool copies = action->operand_count == 1;
    size_t offset = 0;

    for (int index = 0; index < action->stretch_count; index++) {
        const struct stretch *stretch = &action->stretches[index];
        size_t length = stretch_length(stretch, lane->advance);
        struct fold fold = {lane->sources,
                            lane->targets,
                            action->operand_count,
                            .divisor = action->divisor,
                            .bytes = length * action->operand_size,
                            .streams_half = halves && copies};
        char *kept = aim(lane, action, stretch);

        if (kept)
            add_target(&fold, lane->targets, kept,
                       engine->streaming && stretch->target_buffer == OUTPUT);
        for (const struct room *room = lane->rooms; room < lane->rooms + rooms; room++) {
            bool skips = halves && !copies && fold.target_count % 2;

            if (room->space)
                add_target(&fold, lane->targets, room->space + offset,
                           (room->is_cold && streams_cold) ||
                               (room->is_output && engine->streaming && !skips));
        }
        if (fold.target_count)
            action->kernel(&fold);
        offset += length * action->result_size;
        for (int i = 0; i < action->operand_count; i++)
            lane->sources[i] += fold.bytes;
    }
}

static void fold_wide_stretches(const struct engine *engine, struct lane *lane,
                                const struct action *action, int rooms)
{
    const struct route *route = engine->route;
    struct wide_fold wide = {
        {lane->sources, lane->targets, action->operand_count, .divisor = action->divisor},
        .type = route->call.type,
        .multiplies = route->call.op == HCCL_REDUCE_PROD,
        .formats = lane->formats,
        .format_count = action->operand_count,
        .result = route->formats.of[step_result_form(action->wide_step)]};
    size_t offset = 0;

    for (int i = 0; i < action->operand_count; i++)
        lane->formats[i] = route->formats.of[step_operand_form(action->wide_step, i)];
    for (int index = 0; index < action->stretch_count; index++) {
        const struct stretch *stretch = &action->stretches[index];

        if (action->own >= 0)
            lane->formats[action->own] = route->formats.of[stretch->source_form];
        lane->targets[0] = aim(lane, action, stretch);
        wide.fold.target_count = lane->targets[0] != NULL;
        for (const struct room *room = lane->rooms; room < lane->rooms + rooms; room++)
            if (room->space)
                lane->targets[wide.fold.target_count++] = room->space + offset;
        wide.count = stretch_length(stretch, lane->advance);
        action->kernel(&wide.fold);
        offset += format_bytes(wide.result, wide.count);
        for (int i = 0; i < action->operand_count; i++)
            lane->sources[i] += format_bytes(lane->formats[i], wide.count);
    }
}

/* Reserves and folds. */
static int produce(struct engine *engine, struct lane *lane, const struct action *action,
                   struct parcel *parcel)
{
    struct gauge *gauge = &engine->route->gauge;
    int rooms = action->recipient_count;
    bool outbox = rooms && engine->route->large && weigh_lending(engine, lane, action, parcel);
    bool lent = false;
    bool cold = false;

    TRY(reserve_rooms(engine, lane, action, parcel));
    for (int i = 0; i < rooms; i++) {
        lent |= !lane->rooms[i].space;
        cold |= lane->rooms[i].is_cold;
    }
    if (outbox && lent) {
        lane->rooms[rooms++] = (struct room){lane->outbox, .is_cold = true};
        lane->outbox_used = cold = true;
    }
    lane->scratch_lent |= lent && (outbox || action->copy == SCRATCH);
    if (action->wide_step) {
        fold_wide_stretches(engine, lane, action, rooms);
        return 0;
    }

    bool gauged = cold && parcel->bytes >= WORTH_GAUGING;
    int64_t began = gauged ? clock_now() : 0;
    fold_stretches(engine, lane, action, rooms, gauged && gauge->streams);
    if (gauged) {
        gauge->time += clock_now() - began;
        gauge->bytes += parcel->bytes;
    }
    return 0;
}

/* ---- The whole action ---- */

/* The signatures of an uneven call differ by exactly what the two ends' counts do. */
static __attribute__((cold)) void
explain_counts(const struct engine *engine, const struct action *action, const struct link *link)
{
    uint64_t theirs = link->stray_signature - engine->signature;

    if (collective_traits[engine->route->call.collective].uneven && theirs < MOST_PLAUSIBLE_COUNT)
        error_format("rank %d sends count %" PRIu64 ", but rank %d expects count %" PRIu64
                     "; make the counts agree",
                     link->peer, theirs, engine->transport->rank, action->salt);
}

INLINE int await_operand(struct engine *engine, struct lane *lane, const struct action *action,
                         int operand, uint64_t signature, size_t bytes)
{
    struct link *link = action->from[operand];
    int status = link ? link->calls->peek(link, signature, bytes, &lane->sources[operand]) : 0;

    if (!status)
        return 0;
    lane->arrived = operand;
    if (status == LCAL_ERROR_MISMATCH)
        explain_counts(engine, action, link);
    return engine_await(engine, link, status);
}

INLINE int await_operands(struct engine *engine, struct lane *lane, const struct action *action,
                          uint64_t signature, size_t bytes)
{
    for (int i = lane->arrived; i < action->operand_count; i++)
        TRY(await_operand(engine, lane, action, i, signature, bytes));
    return 0;
}

/* Releasing comes first: it finds out whether what was read can be trusted. */
INLINE int hand_over(struct engine *engine, struct lane *lane, const struct action *action,
                     const struct parcel *parcel)
{
    lane->arrived = 0;
    for (int i = 0; i < action->operand_count; i++) {
        struct link *link = action->from[i];
        int status = link ? link->calls->release(link) : 0;

        if (status)
            return engine_await(engine, link, status);
    }
    for (int i = 0; i < action->recipient_count; i++)
        action->to[i]->calls->post(action->to[i], parcel);
    return 0;
}

INLINE struct parcel parcel_for(const struct engine *engine, const struct action *action,
                                size_t length)
{
    return (struct parcel){.signature = engine->signature + action->salt,
                           .bytes = length * action->result_size,
                           .landing = NO_LANDING,
                           .answer = action->result_size == action->operand_size};
}

static size_t wide_message_bytes(const struct lane *lane, const struct action *action,
                                 struct wire_format format)
{
    size_t bytes = 0;

    for (int i = 0; i < action->stretch_count; i++)
        bytes += format_bytes(format, stretch_length(&action->stretches[i], lane->advance));
    return bytes;
}

/* Each message of a wide step has the size that its own format gives it, and the parcel too. */
static int await_wide_operands(struct engine *engine, struct lane *lane,
                               const struct action *action, struct parcel *parcel)
{
    const struct wire_format *formats = engine->route->formats.of;
    const struct step *step = action->wide_step;
    struct wire_format result = formats[step_result_form(step)];

    parcel->bytes = wide_message_bytes(lane, action, result);
    parcel->answer = !step->inputs && format_equals(formats[step->takes], result);
    for (int i = lane->arrived; i < action->operand_count; i++)
        TRY(await_operand(engine, lane, action, i, parcel->signature,
                          wide_message_bytes(lane, action, formats[step_operand_form(step, i)])));
    return 0;
}

static int run_action(struct engine *engine, struct lane *lane, const struct action *action)
{
    size_t length = 0;

    for (int i = 0; i < action->stretch_count; i++)
        length += stretch_length(&action->stretches[i], lane->advance);
    /* Even an empty call exchanges its first slice, so that signatures are compared. */
    if (!length && lane->slice)
        return 0;

    struct parcel parcel = parcel_for(engine, action, length);
    if (action->wide_step)
        TRY(await_wide_operands(engine, lane, action, &parcel));
    else
        TRY(await_operands(engine, lane, action, parcel.signature, length * action->operand_size));
    TRY(produce(engine, lane, action, &parcel));
    TRY(hand_over(engine, lane, action, &parcel));
    for (int i = 0; i < action->recipient_count; i++)
        lane->unsettled |= action->to[i]->unsettled;
    return 0;
}

int actions_run(struct engine *engine, struct lane *lane)
{
    for (; lane->action < lane->schedule->end; lane->action++)
        TRY(run_action(engine, lane, lane->action));
    return 0;
}

/* ---- In a brief route, where lending and streaming would be most of the work ---- */

INLINE int run_brief_action(struct engine *engine, struct lane *lane, const struct action *action)
{
    size_t length = stretch_length(action->stretches, 0);
    struct parcel parcel = parcel_for(engine, action, length);
    struct fold fold = {lane->sources, lane->targets, action->operand_count,
                        .divisor = action->divisor, .bytes = length * action->operand_size};

    TRY(await_operands(engine, lane, action, parcel.signature, fold.bytes));
    for (; fold.target_count < action->recipient_count; fold.target_count++) {
        struct link *link = action->to[fold.target_count];
        struct room room;
        int status = link->calls->reserve(link, &parcel, &room);

        if (status)
            return engine_await(engine, link, status);
        lane->targets[fold.target_count] = room.space;
    }
    lane->targets[fold.target_count] = aim(lane, action, action->stretches);
    fold.target_count += lane->targets[fold.target_count] != NULL;
    action->kernel(&fold);
    return hand_over(engine, lane, action, &parcel);
}

int actions_run_brief(struct engine *engine)
{
    struct lane *lane = engine->lanes;
    const struct action *first = lane->action;

    for (const struct action *action = first; action < lane->schedule->end; action++) {
        int status = run_brief_action(engine, lane, action);

        if (status) {
            lane->action = action;
            return status < 0 ? status : action == first ? PROGRESS_STUCK : PROGRESS_MOVED;
        }
    }
    engine->lanes_left = 0;
    return PROGRESS_DONE;
}
