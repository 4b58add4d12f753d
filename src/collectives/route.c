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

static size_t longest_block(const struct router *router, const struct spacing *spacings)
{
    int64_t longest = 0;

    for (int rank = 0; rank < router->layout->size; rank++)
        longest = MAX(longest, MAX(spacings[INPUT].counts[rank], spacings[OUTPUT].counts[rank]));
    return longest;
}

/* Slices are as long as a message may be, and even. A flow from a root is cut finer, so that its
 * receivers can start early. Uneven blocks are all cut alike, as ranks do not know each other's. */
static struct slicing cut_slices(const struct router *router, const struct plan *plan,
                                 const struct call *call, const struct spacing *spacings)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    const struct transport_shape *shape = &router->transport->shape;
    size_t element = type_size(call_output_type(call));
    size_t blocks = traits->block_per_rank ? 1 : plan->blocks;
    size_t block = traits->uneven ? longest_block(router, spacings) : divide_up(call->count, blocks);
    size_t piece = MAX(shape->message_bytes / plan->width / element, 1);
    struct slicing slicing;

    if (traits->rooted && !transport_uses_fabric(shape))
        piece = MIN(piece, MAX(block / 4, LEAST_PIPELINED / element));
    size_t unit = MIN(piece, block) * element >= 4 * CACHE_LINE ? CACHE_LINE / element : 1;
    slicing.piece = traits->uneven ? piece : piece / unit * unit;
    slicing.count = MAX(divide_up(block, slicing.piece), 1);
    if (!traits->uneven)
        slicing.piece = round_up(divide_up(block, slicing.count), unit);
    slicing.stride = slicing.piece * blocks;
    return slicing;
}

/* From a buffer's start to the end of its last block, in elements. */
static size_t reach_of(const struct router *router, const struct call *call, enum extent extent,
                       const struct spacing *spacing)
{
    int size = router->layout->size;
    int64_t reach = 0;

    if (extent == EVERY_BLOCK_AT_ROOT && (int)call->root != router->transport->rank)
        return 0;
    if (!collective_traits[call->collective].block_per_rank)
        return call->count;
    if (extent == OWN_BLOCK)
        return spacing && spacing->counts ? spacing->counts[router->transport->rank] : call->count;
    if (!spacing || !spacing->counts)
        return (size - 1) * (spacing && spacing->stride ? spacing->stride : call->count) + call->count;
    for (int rank = 0; rank < size; rank++)
        if (spacing->counts[rank])
            reach = MAX(reach, spacing->starts[rank] + spacing->counts[rank]);
    return reach;
}

int router_work_out(struct router *router, const struct call *call, const struct spacing *spacings,
                    struct route *route)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    size_t element = type_size(call->type);
    size_t wide = type_size(call_output_type(call));
    size_t bytes = call->count * element * (traits->block_per_rank ? router->layout->size : 1);
    const struct algorithm *algorithm =
        call->widens ? selector_choose_direct(router->selector, call->collective, bytes)
                     : selector_choose(router->selector, call->collective, bytes);
    struct program *programs;
    char text[CALL_TEXT_BYTES];

    route->era = 0;
    TRY(find_programs(router, call, algorithm, &programs));
    route->call = *call;
    route->signature = call_hash(call);
    route->slicing = cut_slices(router, &programs->plan, call, spacings);
    route->lanes = (int)MIN(route->slicing.count, (size_t)router->transport->shape.lanes);
    route->input_bytes = reach_of(router, call, traits->input, spacings) * element;
    route->output_bytes = reach_of(router, call, traits->output, spacings ? spacings + 1 : NULL) * wide;
    route->large = (traits->uneven ? MAX(route->input_bytes, route->output_bytes)
                                   : route->slicing.piece * programs->plan.width * wide) >= LENDING_PAYS;
    route->gauge = (struct gauge){0};
    for (int lane = 0; lane < route->lanes; lane++)
        TRY(schedule_write(&route->schedules[lane], &programs[lane].plan, programs[lane].links, call,
                           spacings, &route->slicing));
    route->era = router->era;
    if (log_enabled(LOG_INFO))
        log_line(LOG_INFO, "rank %d: %s: algorithm %s, %zu slices", router->transport->rank,
                 call_describe(call, text), algorithm->name, route->slicing.count);
    return 0;
}

void route_free(struct route *route)
{
    for (int lane = 0; lane < MOST_LANES; lane++)
        schedule_free(&route->schedules[lane]);
}

void router_free(struct router *router)
{
    for (int i = 0; i < COUNT_OF(router->routes); i++)
        route_free(&router->routes[i]);
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++)
        for (int algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
            for (int root = 0; root < ROOT_CACHE; root++)
                free_programs(router->programs[collective][algorithm][root]);
}
