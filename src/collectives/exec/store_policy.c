#include "collectives/exec/store_policy.h"

/* The last cache of a small host, and the least that a core of a large one has. */
#define HOST_CACHE (32 * MIB)
#define CORE_CACHE (2 * MIB)

/* The other way is tried after the first warm call, again soon, and then seldom. Streaming needs
 * hardly any trials, since ordinary stores show by their own cost that the cores have moved apart.
 */
enum { EARLY_TRIAL = 8, TRIAL_OF_STORING = 64, TRIAL_OF_STREAMING = 512 };

/* The reader of streamed stores pays for them too, by a trip to memory. */
#define MIN_GAIN_BY_STREAMING 1.5f

/* A cost may only creep up, so that one interruption does not change the decision. */
#define MAX_RISE 1.2f

static void choose_for_cold(struct store_policy *policy, float measured)
{
    float *cost = &policy->cost[policy->streams_cold];

    *cost = policy->on_trial || !*cost ? measured : MIN(measured, *cost * MAX_RISE);
    policy->on_trial =
        policy->calls == EARLY_TRIAL ||
        policy->calls % (policy->streams_cold ? TRIAL_OF_STORING : TRIAL_OF_STREAMING) == 0;
    policy->calls++;

    bool streams = policy->on_trial
                       ? !policy->streams_cold
                       : MIN_GAIN_BY_STREAMING * policy->cost[true] < policy->cost[false];
    policy->is_warm = streams == policy->streams_cold;
    policy->streams_cold = streams;
}

void store_policy_begin(struct store_policy *policy, size_t footprint, int local_size)
{
    size_t cache = MAX(HOST_CACHE / local_size, CORE_CACHE);

    policy->outputs = footprint < cache       ? STREAM_NONE
                      : footprint < 8 * cache ? STREAM_HALF
                                              : STREAM_ALL;
    if (!policy->bytes)
        return;
    if (policy->is_warm)
        choose_for_cold(policy, (float)policy->time / (float)policy->bytes);
    else
        policy->is_warm = true;
    policy->time = 0;
    policy->bytes = 0;
}
