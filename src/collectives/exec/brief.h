/* A brief call is one short slice over shm. Lending, streaming and lanes would be most of its work,
 * so its actions run in a loop of their own, which has none of them. */
#ifndef COLLECTIVES_EXEC_BRIEF_H
#define COLLECTIVES_EXEC_BRIEF_H

#include "collectives/exec/compiled_call.h"

struct engine;

/* Whether the call, which is otherwise compiled, is brief. If so, completes its actions. */
bool brief_compile(struct compiled_call *compiled);

/* Runs actions until one must wait. Returns an enum progress or an error code. */
int brief_advance(struct engine *engine);

#endif
