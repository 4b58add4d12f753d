#include "collectives/route.h"

#include <stdlib.h>

#include "base/log.h"

#define LENDING_PAYS (4 * KIB)
#define LEAST_PIPELINED (16 * KIB)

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

    TRY(plan_build(algorithm, key, &program->plan));
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        program->link_count += step->operand_count + step->recipient_count;
        program->most_peers = MAX(program->most_peers, step->operand_count);
        program->most_peers = MAX(program->most_peers, step->recipient_count);
    }
    program->links = calloc(program->link_count + 1, sizeof(struct link *));
    if (!program->links)
        return error_no_memory("a plan");
    for (int i = 0; i < program->link_count; i++)
        if (plan->peers[i] != SELF)
            TRY(transport_link(router->transport, router->layout->rank_at[plan->peers[i]], lane,
                               &program->links[i]));
    return 0;
}

static void evict(struct router *router, struct program **entry)
{
    for (int i = 0; i < COUNT_OF(router->routes); i++)
        if (router->routes[i].programs == *entry)
            router->routes[i].programs = NULL;
    free_programs(*entry);
    *entry = NULL;
}

static int find_programs(struct router *router, const struct call *call,
                         const struct algorithm *algorithm, struct program **found)
{
    const int *position_of = router->layout->position_of;
    struct plan_key key = {
        .collective = call->collective,
        .layout = router->layout,
        .self = position_of[router->transport->rank],
        .root = collective_traits[call->collective].rooted ? position_of[call->root] : 0};
    int index = 0;

    while (algorithms[index] != algorithm)
        index++;
    struct program **entry = &router->programs[call->collective][index][key.root % ROOT_CACHE];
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

/* Slices are as long as a message may be. A flow from a root is cut finer, so that its receivers
 * can start early. */
static void cut_slices(const struct transport_shape *shape, struct route *route)
{
    const struct plan *plan = &route->programs->plan;
    size_t block = route->traits->block_per_rank ? route->count_bytes
                                                 : divide_up(route->count_bytes, plan->blocks);
    size_t piece = shape->message_bytes / plan->width;

    if (route->traits->rooted && !transport_uses_fabric(shape))
        piece = MIN(piece, MAX(block / 4, LEAST_PIPELINED));
    size_t unit = MIN(piece, block) >= 4 * CACHE_LINE ? CACHE_LINE : route->element;
    size_t longest = MAX(piece / unit * unit, unit);

    route->slices = MAX(divide_up(block, longest), 1);
    route->piece = round_up(divide_up(block, route->slices), unit);
    route->lanes = (int)MIN(route->slices, (size_t)shape->lanes);
    route->large = route->piece * plan->width >= LENDING_PAYS;
}

int router_work_out(struct router *router, const struct call *call, struct route *route)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    size_t element = type_size(call->type);
    size_t bytes = call->count * element;
    const struct algorithm *algorithm =
        selector_choose(router->selector, call->collective,
                        traits->block_per_rank ? bytes * router->layout->size : bytes);
    struct program *programs;
    char text[CALL_TEXT_BYTES];

    TRY(find_programs(router, call, algorithm, &programs));
    *route = (struct route){.call = *call,
                            .programs = programs,
                            .traits = traits,
                            .kernel = traits->reduces ? fold_find(call->type, call->op) : NULL,
                            .signature = call_hash(call),
                            .element = element,
                            .count_bytes = bytes};
    cut_slices(&router->transport->shape, route);
    if (log_enabled(LOG_INFO))
        log_line(LOG_INFO, "rank %d: %s: algorithm %s, %zu slices", router->transport->rank,
                 call_describe(call, text), algorithm->name, route->slices);
    return 0;
}

void router_free(struct router *router)
{
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++)
        for (int algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
            for (int root = 0; root < ROOT_CACHE; root++)
                free_programs(router->programs[collective][algorithm][root]);
}
