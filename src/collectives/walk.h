/* Runs all ranks' plans in one process, in an order that their links allow. What a step means is up
 * to the caller. */
#ifndef COLLECTIVES_WALK_H
#define COLLECTIVES_WALK_H

#include "collectives/plan.h"

struct walk {
    const struct plan *plans; /* one for each position */
    bool backward;            /* start with the last rank, for a different schedule */
    void *context;

    /* Takes a message for each operand (null for SELF), and gives one for each recipient. Messages
     * come from malloc, and the walk frees them. */
    int (*run_step)(void *context, const struct plan *plan, const struct step *step,
                    void *const *received, void **sent);
};

/* Builds a plan for each position. `key->self` is ignored. */
int walk_build_plans(const struct algorithm *algorithm, const struct plan_key *key,
                     struct plan **plans);
void walk_free_plans(struct plan *plans, int size);

/* Fails with LCAL_ERROR_INTERNAL if the plans deadlock or leave a message unread. */
int walk_run(const struct walk *walk);

#endif
