#include "collectives/exec/call_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static void free_linked_plans(struct linked_plan *linked_plans)
{
    for (int lane = 0; linked_plans && lane < MAX_LANES; lane++) {
        plan_free(&linked_plans[lane].plan);
        free(linked_plans[lane].links);
    }
    free(linked_plans);
}

static void free_table(struct linked_plan **table)
{
    for (int entry = 0; table && entry < PLAN_CACHE; entry++)
        free_linked_plans(table[entry]);
    free((void *)table);
}

static int build_linked_plan(struct call_cache *cache, const struct algorithm *algorithm,
                             const struct plan_key *key, int lane, struct linked_plan *linked_plan)
{
    const struct plan *plan = &linked_plan->plan;
    int peers = 0;

    TRY(plan_build(algorithm, key, &linked_plan->plan));
    for (int i = 0; i < plan->step_count; i++)
        peers += plan->steps[i].operand_count + plan->steps[i].recipient_count;
    linked_plan->links = calloc(peers + 1, sizeof(struct link *));
    if (!linked_plan->links)
        return error_no_memory("a plan");
    for (int i = 0; i < peers; i++) {
        if (plan->peers[i] == SELF)
            continue;
        int rank = cache->layout->rank_at[plan->peers[i]];
        TRY(transport_link(cache->transport, rank, lane, &linked_plan->links[i]));
        linked_plan->uses_fabric |= cache->transport->local_rank_of[rank] < 0;
    }
    return 0;
}

static void evict(struct call_cache *cache, struct linked_plan **entry)
{
    cache->era++;
    free_linked_plans(*entry);
    *entry = NULL;
}

static int find_linked_plans(struct call_cache *cache, const struct call *call,
                             const struct algorithm *algorithm, struct linked_plan **found)
{
    struct plan_key key = plan_key_for_call(call, cache->layout, cache->transport->rank);
    int index = 0;

    while (algorithms[index] != algorithm)
        index++;
    struct linked_plan ***table = &cache->linked_plans[call->collective][index];
    if (!*table && !(*table = calloc(PLAN_CACHE, sizeof(struct linked_plan *))))
        return error_no_memory("a plan");

    int kind = key.compresses ? 2 : key.narrow_host_sums;
    struct linked_plan **entry = &(*table)[(PLANS_OF_A_ROOT * key.root + kind) % PLAN_CACHE];
    if (*entry && (*entry)->plan.key.root != key.root)
        evict(cache, entry);
    if (!*entry) {
        *entry = calloc(MAX_LANES, sizeof(struct linked_plan));
        int code = *entry ? 0 : error_no_memory("a plan");

        for (int lane = 0; !code && lane < cache->transport->shape.lanes; lane++) {
            key.variant = lane % 2;
            code = build_linked_plan(cache, algorithm, &key, lane, *entry + lane);
        }
        if (code) {
            evict(cache, entry);
            return code;
        }
    }
    *found = *entry;
    return 0;
}

int call_cache_compile(struct call_cache *cache, struct call given,
                       const struct block_layout *block_layouts, struct compiled_call *compiled)
{
    const struct transport_shape *shape = &cache->transport->shape;
    struct call call = selector_apply_compression(cache->selector, given);
    const struct algorithm *algorithm = selector_choose_for_call(cache->selector, &call);
    struct linked_plan *linked_plans;
    char text[CALL_TEXT_BYTES];

    compiled->era = 0;
    TRY(find_linked_plans(cache, &call, algorithm, &linked_plans));
    TRY(compiled_call_build(compiled, linked_plans, shape->lanes, shape, &call, block_layouts));
    compiled->given = given;
    compiled->signature = call_hash(&given);
    compiled->era = cache->era;
    if (log_enabled(LOG_INFO))
        log_line(LOG_INFO, "rank %d: %s: algorithm %s, %zu slices", cache->transport->rank,
                 call_describe(&call, text), algorithm->name, compiled->slicing.count);
    return 0;
}

int call_cache_find_spaced(struct call_cache *cache, struct call call,
                           const struct block_layout *block_layouts)
{
    int size = cache->layout->size;

    if (call_cache_knows(cache, &cache->spaced) && call_equals(&cache->spaced.given, &call) &&
        block_layouts_equal(cache->spaced_layouts, block_layouts, size))
        return 0;
    if (!cache->spaced_arrays &&
        !(cache->spaced_arrays = calloc(size, BLOCK_LAYOUT_ARRAYS * sizeof(int64_t))))
        return error_no_memory("a call's counts");
    memcpy(cache->spaced_layouts, block_layouts, sizeof(cache->spaced_layouts));
    block_layouts_copy_arrays(cache->spaced_layouts, size, cache->spaced_arrays);
    return call_cache_compile(cache, call, block_layouts, &cache->spaced);
}

void call_cache_open(struct call_cache *cache, const struct layout *layout,
                     const struct selector *selector, struct transport *transport)
{
    cache->layout = layout;
    cache->selector = selector;
    cache->transport = transport;
    cache->era = 1;
}

void call_cache_close(struct call_cache *cache)
{
    compiled_call_free(&cache->spaced);
    free(cache->spaced_arrays);
    for (int i = 0; i < COUNT_OF(cache->calls); i++)
        compiled_call_free(&cache->calls[i]);
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++)
        for (int algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++)
            free_table(cache->linked_plans[collective][algorithm]);
}
