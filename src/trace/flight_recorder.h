/* The flight recorder keeps a rank's latest collective calls, so that a hang or a mismatch can
 * be explained, and its latest delays, which show who is late. One thread at a time writes; any may
 * read. */
#ifndef TRACE_FLIGHT_RECORDER_H
#define TRACE_FLIGHT_RECORDER_H

#include <stdatomic.h>

#include "collectives/call.h"

enum { FLIGHT_RECORDER_RING = 128, FLIGHT_RECORDER_CALLS = 64, FLIGHT_RECORDER_DELAYS = 256 };

enum { MIN_DELAY_MICROSECONDS = 100 };

/* How long a rank has waited for its peers in one call, in all. Plain data. */
struct delay {
    _Alignas(uint64_t) uint32_t number; /* the call's low bits */
    uint32_t microseconds;
};

/* Calls are numbered from 1. */
struct flight_recorder {
    _Atomic uint64_t begun;
    _Atomic uint64_t finished;
    struct {
        _Atomic int64_t count;
        _Atomic uint64_t kind;
    } ring[FLIGHT_RECORDER_RING];

    uint64_t delayed_call; /* the latest that has waited at all, and for how long */
    int64_t delayed_for;
    _Atomic uint64_t delay_count;
    _Atomic struct delay delays[FLIGHT_RECORDER_DELAYS];
};

/* A copy at one moment. Plain data: ranks exchange it. */
struct recent_calls {
    uint64_t begun;
    uint64_t finished;
    uint64_t count;
    struct call calls[FLIGHT_RECORDER_CALLS]; /* the latest first */
};

/* The last store releases the entry to flight_recorder_copy. */
static inline void flight_recorder_begin(struct flight_recorder *recorder, uint64_t number,
                                         const struct call *call)
{
    atomic_store_explicit(&recorder->ring[number % FLIGHT_RECORDER_RING].count, call->count,
                          memory_order_relaxed);
    atomic_store_explicit(&recorder->ring[number % FLIGHT_RECORDER_RING].kind, call->kind,
                          memory_order_relaxed);
    atomic_store_explicit(&recorder->begun, number, memory_order_release);
}

void flight_recorder_copy(const struct flight_recorder *recorder, struct recent_calls *recent);

/* For the running call. It is kept once its waits add up to MIN_DELAY_MICROSECONDS. */
void flight_recorder_add_delay(struct flight_recorder *recorder, uint64_t number, int64_t duration);

/* Gives the latest delays, the latest first, and returns how many. They are all that there have
 * been since the call `*from`. */
int flight_recorder_copy_delays(const struct flight_recorder *recorder, struct delay *delays,
                                int most, uint64_t *from);

/* The number of its call, given that of a later one or the same. */
static inline uint64_t delay_call(struct delay delay, uint64_t later)
{
    return later - (uint32_t)(later - delay.number);
}

/* Whether calls that came from a peer can be described. */
bool recent_is_sound(const struct recent_calls *recent);

/* Null if that call is not among them. */
const struct call *recent_call(const struct recent_calls *recent, uint64_t number);

/* The first call on which two ranks are known to differ, or 0. */
uint64_t recent_first_difference(const struct recent_calls *recent,
                                 const struct recent_calls *other);

#endif
