#include "collectives/gauge.h"

/* A trial takes two calls, because the first still meets the lines as the other way left them. */
enum { TRIAL_CALLS = 2, TRIAL_PERIOD = 128 };

/* A cost may only creep up, so that one interruption does not change the decision. */
#define MOST_RISE 1.3f

void gauge_begin(struct gauge *gauge)
{
    unsigned phase = gauge->calls % TRIAL_PERIOD;
    bool was_trial = phase == 2 * TRIAL_CALLS - 1;
    float *cost = &gauge->cost[gauge->streams];

    if (!gauge->bytes)
        return;
    float measured = (float)gauge->time / (float)gauge->bytes;
    *cost = was_trial || !*cost || measured < *cost * MOST_RISE ? measured : *cost * MOST_RISE;
    gauge->time = 0;
    gauge->bytes = 0;

    phase = ++gauge->calls % TRIAL_PERIOD;
    if (phase == TRIAL_CALLS)
        gauge->streams = !gauge->streams;
    else if (phase >= 2 * TRIAL_CALLS)
        gauge->streams = gauge->cost[true] < gauge->cost[false];
}
