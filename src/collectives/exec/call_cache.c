#include "collectives/exec/call_cache.h"

#include <stdlib.h>

#include "base/log.h"

static void free_programs(struct program *programs)
{
    for (int lane = 0; programs && lane < MOST_LANES; lane++) {
        plan_free(&programs[lane].plan);
        free(programs[lane].links);
    }
    free(programs);
}

static int build_program(struct router *router, const struct algorithm *algorithm,
                         const struct plan_key *key, int lane, struct program *program)
{
    const struct plan *plan = &program->plan;
    int peers = 0;

    TRY(plan_build(algorithm, key, &program->plan));
    for (int i = 0; i < plan->step_count; i++)
        peers += plan->steps[i].operand_count + plan->steps[i].recipient_count;
    program->links = calloc(peers + 1, sizeof(struct link *));
    if (!program->links)
        return error_no_memory("a plan");
    for (int i = 0; i < peers; i++)
        if (plan->peers[i] != SELF)
            TRY(transport_link(router->transport, router->layout->rank_at[plan->peers[i]], lane,
                               &program->links[i]));
    return 0;
}

static void evict(struct router *router, struct program **entry)
{
    router->era++;
    free_programs(*entry);
    *entry = NULL;
}

static int find_programs(struct router *router, const struct call *call,
                         const struct algorithm *algorithm, struct program **found)
{
    const int *position_of = router->layout->position_of;
    struct formats formats = formats_of_call(call);
    struct plan_key key = {
        .collective = call->collective,
        .layout = router->layout,
        .self = position_of[router->transport->rank],
        .root = collective_traits[call->collective].rooted ? position_of[call->root] : 0,
        .narrow_host_sums = formats_round_host_sums(&formats)};
    int index = 0;

    while (algorithms[index] != algorithm)
        index++;
    struct program **entry = &router->programs[call->collective][index]
                                              [(2 * key.root + key.narrow_host_sums) % PLAN_CACHE];
    if (*entry && (*entry)->plan.key.root != key.root)
        evict(router, entry);
    if (!*entry) {
        *entry = calloc(MOST_LANES, sizeof(struct program));
        int code = *entry ? 0 : error_no_memory("a plan");

        for (int lane = 0; !code && lane < router->transport->shape.lanes; lane++) {
            key.variant = lane % 2;
            code = build_program(router, algorithm, &key, lane, *entry + lane);
        }
        if (code) {
            evict(router, entry);
            return code;
        }
    }
    *found = *entry;
    return 0;
}

int router_work_out(struct router *router, const struct call *call, const struct spacing *spacings,
                    struct route *route)
{
    const struct transport_shape *shape = &router->transport->shape;
    const struct algorithm *algorithm = selector_choose_for_call(router->selector, call);
    struct program *programs;
    char text[CALL_TEXT_BYTES];

    route->era = 0;
    TRY(find_programs(router, call, algorithm, &programs));
    TRY(route_work_out(route, programs, shape->lanes, shape, call, spacings));
    route->era = router->era;
    if (log_enabled(LOG_INFO))
        log_line(LOG_INFO, "rank %d: %s: algorithm %s, %zu slices", router->transport->rank,
                 call_describe(call, text), algorithm->name, route->slicing.count);
    return 0;
}

void router_open(struct router *router, const struct layout *layout,
                 const struct selector *selector, struct transport *transport)
{
    router->layout = layout;
    router->selector = selector;
    router->transport = transport;
    router->era = 1;
}

void router_close(struct router *router)
{
    route_free(&router->spaced);
    for (int i = 0; i < COUNT_OF(router->routes); i++)
        route_free(&router->routes[i]);
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++)
        for (int algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
            for (int entry = 0; entry < PLAN_CACHE; entry++)
                free_programs(router->programs[collective][algorithm][entry]);
}
