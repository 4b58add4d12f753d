/* A route is all that a call's description decides: algorithm, plans, links, slices and kernel.
 * Routes and plans are cached, so a repeated call costs one lookup. */
#ifndef COLLECTIVES_ROUTE_H
#define COLLECTIVES_ROUTE_H

#include "collectives/call.h"
#include "collectives/fold/fold.h"
#include "collectives/selector.h"

/* A plan, with the links that it uses on one lane. */
struct program {
    struct plan plan;
    struct link **links; /* beside plan.peers; null for SELF */
    int link_count;
    int most_peers; /* the most operands or recipients of a step */
};

struct route {
    struct call call;
    const struct program *programs; /* by lane; null while the route is unused */
    const struct collective_traits *traits;
    fold_kernel *kernel;
    uint64_t signature;
    size_t element;
    size_t count_bytes;
    size_t piece; /* a full slice has this many bytes of each block */
    size_t slices;
    int lanes;  /* in use */
    bool large; /* messages are long enough for lending to pay */
};

enum { ROUTE_CACHE_BITS = 6, ROOT_CACHE = 64 };

struct router {
    const struct layout *layout;
    const struct selector *selector;
    struct transport *transport;
    struct route routes[1 << ROUTE_CACHE_BITS];
    struct program *programs[COLLECTIVE_COUNT][ALGORITHM_COUNT][ROOT_CACHE];
};

int router_work_out(struct router *router, const struct call *call, struct route *route);
void router_free(struct router *router);

/* The route is valid until the next lookup. */
static inline int router_find(struct router *router, const struct call *call,
                              const struct route **found)
{
    uint64_t hash = call_hash(call);
    struct route *route = &router->routes[hash >> (64 - ROUTE_CACHE_BITS)];

    *found = route;
    if (route->programs && call_equals(&route->call, call))
        return 0;
    return router_work_out(router, call, route);
}

#endif
