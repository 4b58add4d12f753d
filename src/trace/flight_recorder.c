#include "trace/flight_recorder.h"

#include "base/arithmetic.h"
#include "base/clock.h"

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

void flight_recorder_add_delay(struct flight_recorder *recorder, uint64_t number, int64_t duration)
{
    int64_t before = recorder->delayed_call == number ? recorder->delayed_for : 0;
    int64_t microseconds = (before + duration) / MICROSECOND;

    recorder->delayed_call = number;
    recorder->delayed_for = before + duration;
    if (microseconds < MIN_DELAY_MICROSECONDS)
        return;

    uint64_t count = recorder->delay_count + (before / MICROSECOND < MIN_DELAY_MICROSECONDS);
    struct delay delay = {(uint32_t)number, MIN(microseconds, UINT32_MAX)};
    atomic_store_explicit(&recorder->delays[(count - 1) % FLIGHT_RECORDER_DELAYS], delay,
                          memory_order_relaxed);
    /* Releases the entry to flight_recorder_copy_delays. */
    atomic_store_explicit(&recorder->delay_count, count, memory_order_release);
}

int flight_recorder_copy_delays(const struct flight_recorder *recorder, struct delay *delays,
                                int most, uint64_t *from)
{
    uint64_t count = recorder->delay_count;
    uint64_t oldest = recorder->begun + 1;
    int copied = 0;

    for (; (uint64_t)copied < count && copied < MIN(most, FLIGHT_RECORDER_DELAYS); copied++) {
        struct delay delay = recorder->delays[(count - 1 - copied) % FLIGHT_RECORDER_DELAYS];

        if ((int32_t)(delay.number - oldest) >= 0) /* the writer has come round the ring */
            break;
        delays[copied] = delay;
        oldest = delay_call(delay, oldest);
    }
    *from = (uint64_t)copied == count ? 1 : oldest;
    return copied;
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
