#include "collectives/exec/brief.h"

#include "collectives/exec/action.h"
#include "transport/shm/shm_link.h"

/* The commonest numbers of operands and recipients get code of their own, without loops. */
enum shape { SEND_ONE, KEEP_ONE, FOLD_TWO, ANY_SHAPE };

/* Before a loop over operands, so that it vanishes from those shapes. */
#define UNROLLED _Pragma("GCC unroll 2")

static enum shape shape_of(const struct action *action)
{
    if (action->operand_count == 1 && action->recipient_count <= 1)
        return action->recipient_count ? SEND_ONE : KEEP_ONE;
    return action->operand_count == 2 && !action->recipient_count ? FOLD_TWO : ANY_SHAPE;
}

bool brief_compile(struct compiled_call *compiled)
{
    struct schedule *schedule = compiled->schedules;

    if (compiled->slicing.count > 1 || compiled->large || compiled->uses_fabric)
        return false;
    for (struct action *action = schedule->actions; action < schedule->end; action++) {
        if (action->span_count > 1 || action->wide_step)
            return false;
        action->length = span_length(action->spans, 0);
        action->shape = shape_of(action);
        action->is_tiny = action->operand_size == action->result_size &&
                          action->length * action->result_size <= CELL_PAYLOAD;
    }
    return true;
}

INLINE struct shm_link *as_shm(struct link *link)
{
    return (struct shm_link *)link;
}

INLINE int peek(struct engine *engine, struct link *link, uint64_t signature, size_t bytes,
                bool is_tiny, const char **payload)
{
    const struct cell *cell = shm_next_cell(as_shm(link));

    while (__builtin_expect(!shm_has_come(as_shm(link), cell), false))
        if (!core_share_spin(&engine->spins))
            return LINK_AGAIN;
    if (!is_tiny)
        return link->calls->peek(link, signature, bytes, payload);
    *payload = cell->payload;
    return shm_accept(as_shm(link), cell, signature, bytes);
}

INLINE int await_operands(struct engine *engine, const struct action *action, int operand_count,
                          bool is_tiny, const char **sources)
{
    struct lane *lane = engine->lanes;
    const struct span *span = action->spans;

    UNROLLED
    for (int i = operand_count > 2 ? lane->arrived : 0; i < operand_count; i++) {
        int status = 0;

        if (action->from[i])
            status = peek(engine, action->from[i], engine->signature + action->salt,
                          action->length * action->operand_size, is_tiny, &sources[i]);
        else
            sources[i] = lane->start[span->source_buffer] + span->source;
        if (status)
            return action_stop_at_operand(engine, lane, action, i, status);
    }
    lane->arrived = 0;
    return 0;
}

/* Where this rank keeps the result; null if it does not. */
INLINE char *locate_target(const struct lane *lane, const struct span *span)
{
    return span->target_buffer == NOWHERE ? NULL : lane->start[span->target_buffer] + span->target;
}

/* Messages that ride in their cells need no reserving, and a copy of one no kernel. */
INLINE int run_tiny(struct engine *engine, const struct action *action, int operand_count,
                    int recipient_count)
{
    struct lane *lane = engine->lanes;
    const char *only_source = NULL;
    const char **sources = operand_count == 1 ? &only_source : lane->sources;
    size_t bytes = action->length * action->operand_size;

    TRY(await_operands(engine, action, operand_count, true, sources));
    for (int i = 0; i < recipient_count; i++)
        if (!shm_has_room(as_shm(action->to[i])))
            return engine_await(engine, action->to[i], LINK_AGAIN);

    _Alignas(uint64_t) char spare[CELL_PAYLOAD];
    char *kept = locate_target(lane, action->spans);
    const char *result = sources[0];

    if (operand_count > 1) {
        char *target = kept ?: spare;

        action->kernel(&(struct fold){sources, &target, operand_count, 1,
                                      .divisor = action->divisor, .bytes = bytes});
        result = target;
    }
    for (int i = 0; i < recipient_count; i++)
        shm_send_tiny(as_shm(action->to[i]), engine->signature + action->salt, result, bytes);
    if (operand_count == 1 && kept && kept != result)
        copy_tiny(kept, result, bytes);
    UNROLLED
    for (int i = 0; i < operand_count; i++)
        if (action->from[i])
            shm_release_cell(as_shm(action->from[i]));
    return 0;
}

INLINE int run_staged(struct engine *engine, const struct action *action, int operand_count,
                      int recipient_count)
{
    struct lane *lane = engine->lanes;
    struct send_descriptor desc = action_descriptor(engine, action, action->length);
    char **targets = lane->targets;
    int target_count = 0;

    TRY(await_operands(engine, action, operand_count, false, lane->sources));
    for (int i = 0; i < recipient_count; i++) {
        struct send_buffer buffer;

        TRY(action_reserve(engine, action->to[i], &desc, &buffer));
        if (!i || buffer.space != targets[target_count - 1])
            targets[target_count++] = buffer.space;
    }

    char *kept = locate_target(lane, action->spans);
    if (kept && (operand_count > 1 || kept != lane->sources[0]))
        targets[target_count++] = kept;
    action->kernel(&(struct fold){lane->sources, targets, operand_count, target_count,
                                  .divisor = action->divisor,
                                  .bytes = action->length * action->operand_size});
    return action_release_and_post(engine, action, operand_count, recipient_count, &desc);
}

INLINE int run(struct engine *engine, const struct action *action, int operand_count,
               int recipient_count)
{
    return action->is_tiny ? run_tiny(engine, action, operand_count, recipient_count)
                           : run_staged(engine, action, operand_count, recipient_count);
}

OUTLINE int run_any_shape(struct engine *engine, const struct action *action)
{
    return run(engine, action, action->operand_count, action->recipient_count);
}

int brief_advance(struct engine *engine)
{
    struct lane *lane = engine->lanes;

    for (const struct action *action = lane->action; action < lane->schedule->end; action++) {
        int status = action->shape == SEND_ONE   ? run(engine, action, 1, 1)
                     : action->shape == KEEP_ONE ? run(engine, action, 1, 0)
                     : action->shape == FOLD_TWO ? run(engine, action, 2, 0)
                                                 : run_any_shape(engine, action);

        if (status) {
            bool moved = action != lane->action;

            lane->action = action;
            return status < 0 ? status : moved ? PROGRESS_MOVED : PROGRESS_STUCK;
        }
    }
    return PROGRESS_DONE;
}
