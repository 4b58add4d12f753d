/* The call cache turns a collective call into a compiled call, and keeps that and its plans, so
 * that a repeated call costs one lookup. One thread at a time uses it. */
#ifndef COLLECTIVES_EXEC_CALL_CACHE_H
#define COLLECTIVES_EXEC_CALL_CACHE_H

#include "collectives/exec/compiled_call.h"
#include "collectives/select/selector.h"

enum { CALL_CACHE_BITS = 6, ROOT_CACHE = 64 };

/* For each root, with and without narrow host sums. */
enum { PLAN_CACHE = 2 * ROOT_CACHE };

struct call_cache {
    const struct layout *layout;
    const struct selector *selector;
    struct transport *transport;
    uint64_t era; /* from 1; a new one voids every compiled call */
    struct compiled_call calls[1 << CALL_CACHE_BITS];
    struct compiled_call
        spaced; /* for the latest call that has block layouts and no compiled call of its own */
    struct linked_plan *linked_plans[COLLECTIVE_COUNT][ALGORITHM_COUNT][PLAN_CACHE];
};

/* `cache` starts zeroed. The arguments must outlive it. */
void call_cache_open(struct call_cache *cache, const struct layout *layout,
                     const struct selector *selector, struct transport *transport);
void call_cache_close(struct call_cache *cache);

/* Chooses the algorithm, and compiles the call. */
int call_cache_compile(struct call_cache *cache, const struct call *call,
                       const struct block_layout *block_layouts, struct compiled_call *compiled);

static inline bool call_cache_knows(const struct call_cache *cache,
                                    const struct compiled_call *compiled)
{
    return compiled->era == cache->era;
}

/* The compiled call is valid until the next lookup. */
static inline int call_cache_find(struct call_cache *cache, const struct call *call,
                                  const struct block_layout *block_layouts,
                                  struct compiled_call **found)
{
    struct compiled_call *compiled =
        block_layouts ? &cache->spaced : &cache->calls[call_hash(call) >> (64 - CALL_CACHE_BITS)];

    *found = compiled;
    if (!block_layouts && call_cache_knows(cache, compiled) && call_equals(&compiled->call, call))
        return 0;
    return call_cache_compile(cache, call, block_layouts, compiled);
}

#endif
