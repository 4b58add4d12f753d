/* This is the engine's inner loop. It runs a lane's actions for one slice: each waits for its
 * operands, reserves buffers on its links, folds in one pass, releases and posts. */
#ifndef COLLECTIVES_EXEC_ACTION_H
#define COLLECTIVES_EXEC_ACTION_H

#include "collectives/exec/engine.h"

/* Returns 0 after the last action, LINK_AGAIN, or an error code. */
int actions_run(struct engine *engine, struct lane *lane);

static inline int engine_await(struct engine *engine, const struct link *link, int status)
{
    engine->awaited = link;
    return status;
}

/* `status` is what the operand's link said in place of giving its message. Returns it. */
int action_stop_at_operand(struct engine *engine, struct lane *lane, const struct action *action,
                           int operand, int status);

INLINE struct send_descriptor action_descriptor(const struct engine *engine,
                                                const struct action *action, size_t length)
{
    return (struct send_descriptor){.signature = engine->signature + action->salt,
                                    .bytes = length * action->result_size,
                                    .remote_offset = NO_REMOTE_OFFSET,
                                    .answer = action->result_size == action->operand_size};
}

/* Links that share a pool give the same space, which is then written once. */
INLINE int action_reserve(struct engine *engine, struct link *link,
                          const struct send_descriptor *desc, struct send_buffer *buffer)
{
    buffer->blocker = NULL;
    int status = link->calls->reserve(link, desc, buffer);
    return status ? engine_await(engine, buffer->blocker ?: link, status) : 0;
}

/* Releasing comes first: it finds out whether what was read can be trusted. The counts are the
 * action's; given as constants, they do away with the loops. */
INLINE int action_release_and_post(struct engine *engine, const struct action *action,
                                   int operand_count, int recipient_count,
                                   const struct send_descriptor *desc)
{
    for (int i = 0; i < operand_count; i++) {
        struct link *link = action->from[i];
        int status = link ? link->calls->release(link) : 0;

        if (status)
            return engine_await(engine, link, status);
    }
    for (int i = 0; i < recipient_count; i++)
        action->to[i]->calls->post(action->to[i], desc);
    return 0;
}

#endif
