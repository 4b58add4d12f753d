/* The call cache turns a collective call into a compiled call, and keeps that and its plans, so
 * that a repeated call costs one lookup. One thread at a time uses it. */
#ifndef COLLECTIVES_EXEC_CALL_CACHE_H
#define COLLECTIVES_EXEC_CALL_CACHE_H

#include "base/inline.h"
#include "collectives/exec/compiled_call.h"
#include "collectives/select/selector.h"

enum { CALL_CACHE_BITS = 6, ROOT_CACHE = 64 };

/* For each root: the usual plan, the one for narrow host sums, and the one that compresses. */
enum { PLANS_OF_A_ROOT = 3, PLAN_CACHE = PLANS_OF_A_ROOT * ROOT_CACHE };

struct call_cache {
    const struct layout *layout;
    const struct selector *selector;
    struct transport *transport;
    uint64_t era; /* from 1; a new one voids every compiled call */
    struct compiled_call calls[1 << CALL_CACHE_BITS];

    /* The latest call that has block layouts and no compiled call of its own, with copies of them.
     */
    struct compiled_call spaced;
    struct block_layout spaced_layouts[OUTPUT + 1];
    int64_t *spaced_arrays;

    struct linked_plan **linked_plans[COLLECTIVE_COUNT][ALGORITHM_COUNT]; /* PLAN_CACHE, or null */
};

/* `cache` starts zeroed. The arguments must outlive it. */
void call_cache_open(struct call_cache *cache, const struct layout *layout,
                     const struct selector *selector, struct transport *transport);
void call_cache_close(struct call_cache *cache);

/* Chooses the algorithm, and compiles the call. */
int call_cache_compile(struct call_cache *cache, struct call given,
                       const struct block_layout *block_layouts, struct compiled_call *compiled);

static inline bool call_cache_knows(const struct call_cache *cache,
                                    const struct compiled_call *compiled)
{
    return compiled->era == cache->era;
}

/* Calls that differ only in their root lie side by side, so a root that rotates evicts none. */
static inline size_t call_cache_index(const struct call *call)
{
    struct call rootless = *call;

    rootless.root = 0;
    return ((hash_add(rootless.kind, (uint64_t)call->count << 24) >> (64 - CALL_CACHE_BITS)) +
            call->root) %
           (1 << CALL_CACHE_BITS);
}

int call_cache_find_spaced(struct call_cache *cache, struct call call,
                           const struct block_layout *block_layouts);

/* The compiled call is valid until the next lookup. */
INLINE int call_cache_find(struct call_cache *cache, struct call call,
                           const struct block_layout *block_layouts, struct compiled_call **found)
{
    struct compiled_call *compiled =
        block_layouts ? &cache->spaced : &cache->calls[call_cache_index(&call)];

    *found = compiled;
    if (block_layouts)
        return call_cache_find_spaced(cache, call, block_layouts);
    if (call_cache_knows(cache, compiled) && call_equals(&compiled->given, &call))
        return 0;
    return call_cache_compile(cache, call, NULL, compiled);
}

#endif
