/* A flow moves the payload of a long message. It runs on the engine, as a broadcast between two
 * ranks over one link, and so is sliced, lent and pushed as a collective is. */
#ifndef P2P_FLOW_H
#define P2P_FLOW_H

#include "collectives/exec/engine.h"

/* The two plans, which all of a communicator's flows share. Starts zeroed. */
struct flow_plans {
    struct layout pair;
    struct plan plans[2];
};

int flow_plans_build(struct flow_plans *plans);
void flow_plans_free(struct flow_plans *plans);

/* One direction between two ranks. It carries one payload at a time, and must not be moved. */
struct flow {
    struct link *links[2];
    struct linked_plan linked_plan;
    struct compiled_call compiled;
    struct engine engine;
};

void flow_open(struct flow *flow, const struct flow_plans *plans, bool sends,
               struct transport *transport, struct link *link);
void flow_close(struct flow *flow);

/* Both ends give the same `number`. Go on with engine_advance. */
int flow_begin(struct flow *flow, void *buffer, size_t bytes, uint64_t number);

#endif
