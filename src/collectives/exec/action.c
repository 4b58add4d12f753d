#include "collectives/exec/action.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/inline.h"
#include "collectives/exec/zero_copy.h"

#define MAX_PLAUSIBLE_COUNT (UINT64_C(1) << 44)

/* ---- Folding ---- */

/* Points the fold at this rank's own operand. Returns where it keeps the result; or null if it does
 * not, or the result is there already. */
static inline char *locate_own(struct lane *lane, const struct action *action,
                               const struct span *span)
{
    if (action->own >= 0)
        lane->sources[action->own] = lane->start[span->source_buffer] + span->source;
    if (span->target_buffer == NOWHERE)
        return NULL;
    char *kept = lane->start[span->target_buffer] + span->target;
    return action->operand_count > 1 || kept != lane->sources[0] ? kept : NULL;
}

/* A kernel takes its streamed targets first. */
static void add_target(struct fold *fold, char **targets, char *target, bool is_streamed)
{
    targets[fold->target_count++] = is_streamed ? targets[fold->streamed] : target;
    if (is_streamed)
        targets[fold->streamed++] = target;
}

static void fold_spans(const struct store_policy *policy, struct lane *lane,
                       const struct action *action, int buffer_count, bool streams_cold)
{
    /* To stream half of the outputs, a copy alternates within each target, and a fold from one
     * target to the next. Streaming to cold buffers fills that queue already. */
    bool streams_half = policy->outputs == STREAM_HALF && !streams_cold;
    bool is_copy = action->operand_count == 1;
    size_t offset = 0;

    for (const struct span *span = action->spans; span < action->spans + action->span_count;
         span++) {
        size_t length = span_length(span, lane->advance);
        struct fold fold = {lane->sources,
                            lane->targets,
                            action->operand_count,
                            .divisor = action->divisor,
                            .bytes = length * action->operand_size,
                            .streams_half = streams_half && is_copy};
        char *kept = locate_own(lane, action, span);

        if (kept)
            add_target(&fold, lane->targets, kept,
                       policy->outputs && span->target_buffer == OUTPUT);
        for (int i = 0; i < buffer_count; i++) {
            const struct send_buffer *buffer = &lane->send_buffers[i];
            bool is_cached_half = streams_half && !is_copy && fold.target_count % 2;

            add_target(&fold, lane->targets, buffer->space + offset,
                       (buffer->is_cold && streams_cold) ||
                           (buffer->is_output && policy->outputs && !is_cached_half));
        }
        if (fold.target_count)
            action->kernel(&fold);
        offset += length * action->result_size;
        for (int i = 0; i < action->operand_count; i++)
            lane->sources[i] += fold.bytes;
    }
}

static void fold_wide_spans(const struct engine *engine, struct lane *lane,
                            const struct action *action, int send_buffers)
{
    const struct compiled_call *compiled = engine->compiled;
    struct wide_fold wide = {
        {lane->sources, lane->targets, action->operand_count, .divisor = action->divisor},
        .type = compiled->call.type,
        .multiplies = compiled->call.op == HCCL_REDUCE_PROD,
        .formats = lane->formats,
        .format_count = action->operand_count,
        .result = compiled->formats.of[step_result_form(action->wide_step)]};
    size_t offset = 0;

    for (int i = 0; i < action->operand_count; i++)
        lane->formats[i] = compiled->formats.of[step_operand_form(action->wide_step, i)];
    for (int index = 0; index < action->span_count; index++) {
        const struct span *span = &action->spans[index];

        if (action->own >= 0)
            lane->formats[action->own] = compiled->formats.of[span->source_form];
        lane->targets[0] = locate_own(lane, action, span);
        wide.fold.target_count = lane->targets[0] != NULL;
        for (int i = 0; i < send_buffers; i++)
            lane->targets[wide.fold.target_count++] = lane->send_buffers[i].space + offset;
        wide.count = span_length(span, lane->advance);
        action->kernel(&wide.fold);
        offset += format_bytes(wide.result, wide.count);
        for (int i = 0; i < action->operand_count; i++)
            lane->sources[i] += format_bytes(lane->formats[i], wide.count);
    }
}

/* Folds the operands, which have arrived, into this rank's buffer and the links' at once. */
static int produce(struct engine *engine, struct lane *lane, const struct action *action,
                   struct send_descriptor *desc)
{
    struct store_policy *policy = &engine->compiled->store_policy;
    int send_buffers = 0;
    bool cold = false;

    if (action->recipient_count && engine->compiled->large)
        zero_copy_allow(engine, lane, action, desc);
    for (int i = 0; i < action->recipient_count; i++) {
        struct send_buffer *buffer = &lane->send_buffers[send_buffers];

        TRY(action_reserve(engine, action->to[i], desc, buffer));
        lane->scratch_lent |= !buffer->space && action->copy == SCRATCH;
        cold |= buffer->is_cold;
        send_buffers += buffer->space && !(send_buffers && buffer[-1].space == buffer->space);
    }
    if (action->wide_step) {
        fold_wide_spans(engine, lane, action, send_buffers);
        return 0;
    }

    bool timed = cold && desc->bytes >= MIN_TIMED_BYTES;
    int64_t began = timed ? clock_now() : 0;
    fold_spans(policy, lane, action, send_buffers, timed && policy->streams_cold);
    if (timed) {
        policy->time += clock_now() - began;
        policy->bytes += desc->bytes;
    }
    return 0;
}

/* ---- The whole action ---- */

/* The signatures of an uneven call differ by exactly what the two ends' counts do. */
static void explain_counts(const struct engine *engine, const struct action *action,
                           const struct link *link)
{
    uint64_t theirs = link->stray_signature - engine->signature;

    if (collective_traits[engine->compiled->call.collective].uneven && theirs < MAX_PLAUSIBLE_COUNT)
        error_format("rank %d sends count %" PRIu64 ", but rank %d expects count %" PRIu64
                     "; make the counts agree",
                     link->peer, theirs, engine->transport->rank, action->salt);
}

int action_stop_at_operand(struct engine *engine, struct lane *lane, const struct action *action,
                           int operand, int status)
{
    lane->arrived = operand;
    if (status == LCAL_ERROR_MISMATCH)
        explain_counts(engine, action, action->from[operand]);
    return engine_await(engine, action->from[operand], status);
}

INLINE int await_operand(struct engine *engine, struct lane *lane, const struct action *action,
                         int operand, uint64_t signature, size_t bytes)
{
    struct link *link = action->from[operand];
    int status = link ? link->calls->peek(link, signature, bytes, &lane->sources[operand]) : 0;

    return status ? action_stop_at_operand(engine, lane, action, operand, status) : 0;
}

INLINE int await_operands(struct engine *engine, struct lane *lane, const struct action *action,
                          uint64_t signature, size_t bytes)
{
    for (int i = lane->arrived; i < action->operand_count; i++)
        TRY(await_operand(engine, lane, action, i, signature, bytes));
    return 0;
}

static size_t wide_message_bytes(const struct lane *lane, const struct action *action,
                                 struct wire_format format)
{
    size_t bytes = 0;

    for (int i = 0; i < action->span_count; i++)
        bytes += format_bytes(format, span_length(&action->spans[i], lane->advance));
    return bytes;
}

/* Each message of a wide step, taken or sent, has the size that its own format gives it. */
static int await_wide_operands(struct engine *engine, struct lane *lane,
                               const struct action *action, struct send_descriptor *desc)
{
    const struct wire_format *formats = engine->compiled->formats.of;
    const struct step *step = action->wide_step;
    struct wire_format result = formats[step_result_form(step)];

    desc->bytes = wide_message_bytes(lane, action, result);
    desc->answer = !step->inputs && format_equals(formats[step->takes], result);
    for (int i = lane->arrived; i < action->operand_count; i++)
        TRY(await_operand(engine, lane, action, i, desc->signature,
                          wide_message_bytes(lane, action, formats[step_operand_form(step, i)])));
    return 0;
}

static int run_action(struct engine *engine, struct lane *lane, const struct action *action)
{
    size_t length = 0;

    for (int i = 0; i < action->span_count; i++)
        length += span_length(&action->spans[i], lane->advance);
    /* Even an empty call exchanges its first slice, so that signatures are compared. */
    if (!length && lane->slice)
        return 0;

    struct send_descriptor desc = action_descriptor(engine, action, length);
    if (action->wide_step)
        TRY(await_wide_operands(engine, lane, action, &desc));
    else
        TRY(await_operands(engine, lane, action, desc.signature, length * action->operand_size));
    TRY(produce(engine, lane, action, &desc));
    lane->arrived = 0;
    TRY(action_release_and_post(engine, action, action->operand_count, action->recipient_count,
                                &desc));
    for (int i = 0; i < action->recipient_count; i++)
        lane->needs_flush |= action->to[i]->needs_flush;
    return 0;
}

int actions_run(struct engine *engine, struct lane *lane)
{
    for (; lane->action < lane->schedule->end; lane->action++)
        TRY(run_action(engine, lane, lane->action));
    return 0;
}
