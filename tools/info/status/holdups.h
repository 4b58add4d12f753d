/* A holdup is some ranks that have waited long in the same call, and the ranks that keep them. */
#ifndef INFO_STATUS_HOLDUPS_H
#define INFO_STATUS_HOLDUPS_H

#include "census.h"

/* Why a rank keeps others waiting. The first values are those of a standing; ANSWERS is none. */
enum reason {
    HAS_NOT_CALLED = STANDING_COUNT,
    HAS_QUEUED,
    IN_EARLIER_CALL,
    WAITS_ELSEWHERE,
    HAS_NOT_DONE_ITS_PART,
    REASON_COUNT
};

struct holdup {
    const struct recorded_wait *wait; /* the longest */
    int64_t shortest;
    bool is_waiting[MAX_RANKS];
    uint8_t reasons[MAX_RANKS];
};

/* Visits each. Those of collective calls come first, and then those at the end of a chain. */
void holdups_visit(const struct communicator *communicator,
                   void (*visit)(void *context, const struct holdup *holdup), void *context);

/* Null if it waits nowhere, or that is unknown. */
const struct family_rank *holdups_waiting_rank(const struct communicator *communicator, int rank);

#endif
