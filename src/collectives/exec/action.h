/* The engine's inner loop: runs a lane's actions for one slice. */
#ifndef COLLECTIVES_EXEC_ACTION_H
#define COLLECTIVES_EXEC_ACTION_H

#include "collectives/exec/engine.h"

/* Returns 0 after the last action, LINK_AGAIN, or an error code. */
int actions_run(struct engine *engine, struct lane *lane);

/* The whole of a brief compiled call's turn. Returns an enum progress or an error code. */
int actions_run_brief(struct engine *engine);

static inline int engine_await(struct engine *engine, const struct link *link, int status)
{
    engine->awaited = link;
    return status;
}

#endif
