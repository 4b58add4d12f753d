/* All ranks' plans at once, for a walk. */
#include <stdlib.h>
#include <string.h>

#include "collectives/verify/walk.h"

static size_t peer_bytes(const struct plan *plan)
{
    const struct step *last = &plan->steps[plan->step_count - 1];

    return (last->peers + last->operand_count + last->recipient_count) * sizeof(*plan->peers);
}

static size_t run_bytes(const struct plan *plan)
{
    const struct step *last = &plan->steps[plan->step_count - 1];

    return (last->runs + last->run_count) * sizeof(*plan->runs);
}

/* A plan is built with room to grow, which thousands of them cannot afford. */
static void trim(struct plan *plan)
{
    if (!plan->step_count)
        return;
    plan->peers = realloc(plan->peers, peer_bytes(plan)) ?: plan->peers;
    plan->runs = realloc(plan->runs, run_bytes(plan)) ?: plan->runs;
    plan->steps = realloc(plan->steps, plan->step_count * sizeof(struct step)) ?: plan->steps;
}

int walk_build_plans(const struct algorithm *algorithm, const struct plan_key *key,
                     struct plan **plans)
{
    struct plan_key own = *key;
    int code = 0;

    *plans = calloc(key->layout->size, sizeof(struct plan));
    if (!*plans)
        return error_no_memory("the plans");
    for (own.self = 0; own.self < key->layout->size && !code; own.self++) {
        code = plan_build(algorithm, &own, &(*plans)[own.self]);
        trim(&(*plans)[own.self]);
    }
    if (code) {
        walk_free_plans(*plans, key->layout->size);
        *plans = NULL;
    }
    return code;
}

void walk_free_plans(struct plan *plans, int size)
{
    for (int vrank = 0; plans && vrank < size; vrank++)
        plan_free(&plans[vrank]);
    free(plans);
}

/* Padding that differs could only make equal plans seem unequal, which costs time and no more. */
static bool same_steps(const struct plan *plan, const struct plan *other)
{
    if (plan->blocks != other->blocks || plan->width != other->width ||
        plan->remote_width != other->remote_width || plan->staged != other->staged ||
        plan->widest != other->widest || plan->scratch_blocks != other->scratch_blocks ||
        plan->step_count != other->step_count)
        return false;
    return !plan->step_count ||
           (memcmp(plan->steps, other->steps, plan->step_count * sizeof(struct step)) == 0 &&
            memcmp(plan->peers, other->peers, peer_bytes(plan)) == 0 &&
            memcmp(plan->runs, other->runs, run_bytes(plan)) == 0);
}

int walk_compare_plans(const struct algorithm *algorithm, const struct plan_key *key,
                       const struct plan *plans, bool *same)
{
    struct plan_key own = *key;

    *same = true;
    for (own.self = 0; own.self < key->layout->size && *same; own.self++) {
        struct plan plan;

        TRY(plan_build(algorithm, &own, &plan));
        *same = same_steps(&plan, &plans[own.self]);
        plan_free(&plan);
    }
    return 0;
}
