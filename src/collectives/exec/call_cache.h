/* Finds a collective call's route. Routes and plans are cached, so a repeated call costs one
 * lookup. One thread at a time uses a router. */
#ifndef COLLECTIVES_EXEC_CALL_CACHE_H
#define COLLECTIVES_EXEC_CALL_CACHE_H

#include "collectives/exec/compiled_call.h"
#include "collectives/select/selector.h"

enum { ROUTE_CACHE_BITS = 6, ROOT_CACHE = 64 };

/* For each root, with and without narrow host sums. */
enum { PLAN_CACHE = 2 * ROOT_CACHE };

struct router {
    const struct layout *layout;
    const struct selector *selector;
    struct transport *transport;
    uint64_t era; /* from 1; a new one voids every route */
    struct route routes[1 << ROUTE_CACHE_BITS];
    struct route spaced; /* for the latest call that has spacings and no route of its own */
    struct program *programs[COLLECTIVE_COUNT][ALGORITHM_COUNT][PLAN_CACHE];
};

/* `router` starts zeroed. The arguments must outlive it. */
void router_open(struct router *router, const struct layout *layout,
                 const struct selector *selector, struct transport *transport);
void router_close(struct router *router);

/* Chooses the algorithm, and works the route out. */
int router_work_out(struct router *router, const struct call *call, const struct spacing *spacings,
                    struct route *route);

static inline bool router_knows(const struct router *router, const struct route *route)
{
    return route->era == router->era;
}

/* The route is valid until the next lookup. */
static inline int router_find(struct router *router, const struct call *call,
                              const struct spacing *spacings, struct route **found)
{
    struct route *route =
        spacings ? &router->spaced : &router->routes[call_hash(call) >> (64 - ROUTE_CACHE_BITS)];

    *found = route;
    if (!spacings && router_knows(router, route) && call_equals(&route->call, call))
        return 0;
    return router_work_out(router, call, spacings, route);
}

#endif
