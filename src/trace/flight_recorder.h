/* The flight recorder keeps a rank's latest collective calls, so that a hang or a mismatch can
 * be explained. One thread at a time writes; any may read. */
#ifndef TRACE_FLIGHT_RECORDER_H
#define TRACE_FLIGHT_RECORDER_H

#include <stdatomic.h>

#include "collectives/call.h"

enum { FLIGHT_RECORDER_RING = 128, FLIGHT_RECORDER_CALLS = 64 };

/* Calls are numbered from 1. */
struct flight_recorder {
    _Atomic uint64_t begun;
    _Atomic uint64_t finished;
    struct {
        _Atomic int64_t count;
        _Atomic uint64_t kind;
    } ring[FLIGHT_RECORDER_RING];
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

/* Whether calls that came from a peer can be described. */
bool recent_is_sound(const struct recent_calls *recent);

/* Null if that call is not among them. */
const struct call *recent_call(const struct recent_calls *recent, uint64_t number);

/* The first call on which two ranks are known to differ, or 0. */
uint64_t recent_first_difference(const struct recent_calls *recent,
                                 const struct recent_calls *other);

#endif
