#include "p2p/flow.h"

#include "collectives/algorithms/algorithm.h"

enum { SENDER, RECEIVER };

int flow_plans_build(struct flow_plans *plans)
{
    static const struct place places[2];

    TRY(layout_build(places, 2, &plans->pair));
    for (int self = SENDER; self <= RECEIVER; self++)
        TRY(plan_build(&oneshot_algorithm,
                       &(struct plan_key){BROADCAST, &plans->pair, self, .root = SENDER},
                       &plans->plans[self]));
    return 0;
}

void flow_plans_free(struct flow_plans *plans)
{
    plan_free(&plans->plans[SENDER]);
    plan_free(&plans->plans[RECEIVER]);
    layout_free(&plans->pair);
    *plans = (struct flow_plans){0};
}

void flow_open(struct flow *flow, const struct flow_plans *plans, bool sends,
               struct transport *transport, struct link *link)
{
    *flow = (struct flow){
        .linked_plan = {plans->plans[sends ? SENDER : RECEIVER], flow->links,
                        transport->local_rank_of[link ? link->peer : transport->rank] < 0},
        .engine.transport = transport};
    flow->links[sends] = link; /* a send's one step names SELF first */
}

int flow_begin(struct flow *flow, void *buffer, size_t bytes, uint64_t number)
{
    struct call call = call_make(BROADCAST, (int64_t)bytes, HCCL_DATA_TYPE_UINT8, 0, SENDER);

    if (!call_equals(&flow->compiled.call, &call))
        TRY(compiled_call_build(&flow->compiled, &flow->linked_plan, 1,
                                &flow->engine.transport->shape, &call, NULL));
    return engine_begin(&flow->engine, &flow->compiled, number, buffer, buffer);
}

void flow_close(struct flow *flow)
{
    engine_close(&flow->engine);
    compiled_call_free(&flow->compiled);
}
