/* A route is all that a call's description decides: its algorithm, slices and schedules. Routes and
 * plans are cached, so a repeated call costs one lookup. */
#ifndef COLLECTIVES_ROUTE_H
#define COLLECTIVES_ROUTE_H

#include "collectives/gauge.h"
#include "collectives/schedule.h"
#include "collectives/selector.h"

/* A plan, with the links that it uses on one lane. */
struct program {
    struct plan plan;
    struct link **links; /* beside plan.peers; null for SELF */
};

/* Starts zeroed. */
struct route {
    struct call call;
    uint64_t era; /* the router's when this was worked out */
    uint64_t signature;
    struct slicing slicing;
    int lanes;  /* in use */
    bool large; /* messages are long enough for lending to pay */
    size_t input_bytes;
    size_t output_bytes;
    struct schedule schedules[MOST_LANES];
    struct gauge gauge;
};

enum { ROUTE_CACHE_BITS = 6, ROOT_CACHE = 64 };

struct router {
    const struct layout *layout;
    const struct selector *selector;
    struct transport *transport;
    uint64_t era; /* from 1; a new one voids every route */
    struct route routes[1 << ROUTE_CACHE_BITS];
    struct program *programs[COLLECTIVE_COUNT][ALGORITHM_COUNT][ROOT_CACHE];
};

/* `spacings` has the input's and the output's, or is null; it is not kept. */
int router_work_out(struct router *router, const struct call *call, const struct spacing *spacings,
                    struct route *route);
void router_free(struct router *router);
void route_free(struct route *route);

static inline bool route_is_current(const struct route *route, const struct router *router)
{
    return route->era == router->era;
}

/* For buffers whose blocks lie back to back. The route is valid until the next lookup. */
static inline int router_find(struct router *router, const struct call *call, struct route **found)
{
    struct route *route = &router->routes[call_hash(call) >> (64 - ROUTE_CACHE_BITS)];

    *found = route;
    if (route_is_current(route, router) && call_equals(&route->call, call))
        return 0;
    return router_work_out(router, call, NULL, route);
}

#endif
