#include "collectives/exec/store_policy.h"

/* The other way is tried after the first call that counts, again soon, and then seldom. */
enum { EARLY_TRIAL = 8, TRIAL_PERIOD = 64 };

/* A cost may only creep up, so that one interruption does not change the decision. */
#define MAX_RISE 1.2f

void store_policy_begin(struct store_policy *store_policy)
{
    float *cost = &store_policy->cost[store_policy->streams];

    if (!store_policy->bytes)
        return;
    float measured = (float)store_policy->time / (float)store_policy->bytes;
    store_policy->time = 0;
    store_policy->bytes = 0;
    if (!store_policy->warm) {
        store_policy->warm = true;
        return;
    }
    *cost = store_policy->on_trial || !*cost || measured < *cost * MAX_RISE ? measured
                                                                            : *cost * MAX_RISE;
    store_policy->on_trial =
        store_policy->calls == EARLY_TRIAL || store_policy->calls % TRIAL_PERIOD == 0;
    store_policy->calls++;

    bool streams = store_policy->on_trial ? !store_policy->streams
                                          : store_policy->cost[true] < store_policy->cost[false];
    store_policy->warm = streams == store_policy->streams;
    store_policy->streams = streams;
}
