/* This decides how a step's result had best reach its recipients: staged, lent or pushed, as
 * transport/link.h draws them. Each rank decides by itself, and no choice changes the plan. */
#ifndef COLLECTIVES_EXEC_ZERO_COPY_H
#define COLLECTIVES_EXEC_ZERO_COPY_H

#include "collectives/exec/engine.h"
#include "device_emu/heap.h"

/* A sender must wait until what it lent has been read. Only in a call of one slice is that wait not
 * hidden, and below this size it costs more than the copy that it saves. */
#define MIN_LENT_IN_ONE_SLICE (12 * KIB)

/* Where this rank has the result, if no later step overwrites it while a peer reads; or null. */
static inline const char *lendable_copy(const struct engine *engine, const struct lane *lane,
                                        const struct action *action)
{
    const struct span *span = action->spans;

    if (action->lending < engine->min_lending)
        return NULL;
    return lane->start[action->copy] +
           (action->copy == span->target_buffer ? span->target : span->source);
}

static inline enum push choose_push(const struct engine *engine, const struct lane *lane,
                                    const struct action *action, const struct send_descriptor *desc)
{
    uint64_t offset;

    /* A fold has its result in registers, so a push is one more store and saves a whole pass. */
    if (action->operand_count > 1)
        return PUSH_IF_EXPOSED;

    /* Only what this rank holds in device memory is worth a wait: the peer's probably is too. */
    if (action->own < 0 || !desc->zero_copy_source ||
        !heap_locate(desc->zero_copy_source, desc->bytes, &offset))
        return PUSH_UNLESS_LENT;

    /* Pushing costs what the receiver's reading would, and spares the wait for that. But a root
     * would then do all the work: it pushes every other slice to one recipient, and none to more.
     */
    bool is_rooted = collective_traits[engine->compiled->call.collective].rooted;
    bool is_its_share = action->recipient_count == 1 && lane->slice % 2 == 0;
    return !is_rooted || is_its_share ? PUSH_OR_WAIT : PUSH_UNLESS_LENT;
}

/* Fills in what the links may do with the result besides staging it. */
static inline void zero_copy_allow(const struct engine *engine, const struct lane *lane,
                                   const struct action *action, struct send_descriptor *desc)
{
    desc->zero_copy_source = lendable_copy(engine, lane, action);
    if (action->remote_offset != NO_REMOTE_OFFSET) {
        desc->remote_offset =
            action->remote_offset + (int64_t)(lane->advance * action->result_size);
        desc->push = choose_push(engine, lane, action, desc);
    }
    if (desc->push != PUSH_OR_WAIT && engine->compiled->slicing.count == 1 &&
        desc->bytes * action->recipient_count < MIN_LENT_IN_ONE_SLICE)
        desc->zero_copy_source = NULL;
}

#endif
