#include "collectives/exec/store_policy.h"

/* The other way is tried after the first call that counts, again soon, and then seldom. */
enum { EARLY_TRIAL = 8, TRIAL_PERIOD = 64 };

/* A cost may only creep up, so that one interruption does not change the decision. */
#define MOST_RISE 1.2f

void gauge_begin(struct gauge *gauge)
{
    float *cost = &gauge->cost[gauge->streams];

    if (!gauge->bytes)
        return;
    float measured = (float)gauge->time / (float)gauge->bytes;
    gauge->time = 0;
    gauge->bytes = 0;
    if (!gauge->warm) {
        gauge->warm = true;
        return;
    }
    *cost =
        gauge->on_trial || !*cost || measured < *cost * MOST_RISE ? measured : *cost * MOST_RISE;
    gauge->on_trial = gauge->calls == EARLY_TRIAL || gauge->calls % TRIAL_PERIOD == 0;
    gauge->calls++;

    bool streams = gauge->on_trial ? !gauge->streams : gauge->cost[true] < gauge->cost[false];
    gauge->warm = streams == gauge->streams;
    gauge->streams = streams;
}
