/* This is the engine's inner loop. It runs a lane's actions for one slice: each waits for its
 * operands, reserves buffers on its links, folds in one pass, releases and posts. */
#ifndef COLLECTIVES_EXEC_ACTION_H
#define COLLECTIVES_EXEC_ACTION_H

#include "collectives/exec/engine.h"

/* Returns 0 after the last action, LINK_AGAIN, or an error code. */
int actions_run(struct engine *engine, struct lane *lane);

/* The whole of a brief call's turn. Returns an enum progress or an error code. */
int actions_run_brief(struct engine *engine);

static inline int engine_await(struct engine *engine, const struct link *link, int status)
{
    engine->awaited = link;
    return status;
}

#endif
