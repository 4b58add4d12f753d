#include "trace/flight_recorder.h"

#include "base/arithmetic.h"

void flight_recorder_copy(const struct flight_recorder *recorder, struct recent_calls *recent)
{
    *recent = (struct recent_calls){.finished = recorder->finished};
    recent->begun = recorder->begun;
    recent->count = MIN(recent->begun, FLIGHT_RECORDER_CALLS);
    for (uint64_t age = 0; age < recent->count; age++) {
        recent->calls[age].count =
            recorder->ring[(recent->begun - age) % FLIGHT_RECORDER_RING].count;
        recent->calls[age].kind = recorder->ring[(recent->begun - age) % FLIGHT_RECORDER_RING].kind;
    }
    /* The writer may have come round the ring meanwhile. */
    uint64_t overtaken = MIN(recorder->begun + 1 - recent->begun, FLIGHT_RECORDER_RING);
    recent->count = MIN(recent->count, FLIGHT_RECORDER_RING - overtaken);
}

bool recent_is_sound(const struct recent_calls *recent)
{
    for (int i = 0; i < FLIGHT_RECORDER_CALLS; i++)
        if (!call_is_known(&recent->calls[i]))
            return false;
    return true;
}

const struct call *recent_call(const struct recent_calls *recent, uint64_t number)
{
    uint64_t age = recent->begun - number;

    return age < MIN(recent->count, FLIGHT_RECORDER_CALLS) ? &recent->calls[age] : NULL;
}

uint64_t recent_first_difference(const struct recent_calls *recent,
                                 const struct recent_calls *other)
{
    for (uint64_t age = FLIGHT_RECORDER_CALLS; age-- > 0;) {
        const struct call *call = recent_call(recent, recent->begun - age);
        const struct call *others = recent_call(other, recent->begun - age);

        if (call && others && !call_equals(call, others))
            return recent->begun - age;
    }
    return 0;
}
