/* A walk runs all ranks' plans in one process, in an order that their links allow. What a step
 * means is up to the caller. */
#ifndef COLLECTIVES_VERIFY_WALK_H
#define COLLECTIVES_VERIFY_WALK_H

#include "collectives/plan/plan.h"
#include "transport/transport.h"

/* A step that can run. A link is LINK_DEPTH slots, used in rotation; a slot starts zeroed and then
 * holds whatever either end last wrote there. */
struct turn {
    const struct plan *plan;
    const struct step *step;
    int lane;
    int slice;
    void **received; /* a slot for each operand; null for SELF */
    void **sent;     /* a slot for each recipient */
};

struct walk {
    const struct plan *plans[MAX_LANES]; /* for each lane, one for each virtual rank */
    int lanes;
    int slices;     /* at least one for each lane; they go to the lanes in turn */
    bool backward;  /* start with the last rank, for a different schedule */
    bool has_pools; /* messages within a host share room for `staged` blocks, as in shm/pool.h */
    size_t slot_bytes;
    void *context;
    int (*run_step)(void *context, const struct turn *turn);

    /* Of the steps that can run, the earliest goes first. If this is null, each rank instead runs
     * as far ahead as it can. */
    double (*ready_time)(void *context, const struct turn *turn);
};

/* The blocks in each of a step's messages. */
static inline int step_width(const struct plan *plan, const struct step *step)
{
    int width = 0;

    for (int i = 0; i < step->run_count; i++)
        width += plan->runs[step->runs + i].count;
    return width;
}

/* Builds a plan for each virtual rank. `key->self` is ignored. */
int walk_build_plans(const struct algorithm *algorithm, const struct plan_key *key,
                     struct plan **plans);
void walk_free_plans(struct plan *plans, int size); /* also takes null */

/* Whether `key` gives every virtual rank the steps that it has in `plans`. */
int walk_compare_plans(const struct algorithm *algorithm, const struct plan_key *key,
                       const struct plan *plans, bool *same);

/* Fails with LCAL_ERROR_INTERNAL if the plans deadlock or leave a message unread. */
int walk_run(const struct walk *walk);

#endif
