/* Errands that proceed together on one communicator: given turns, watched and recorded. */
#ifndef COMM_BUNDLE_H
#define COMM_BUNDLE_H

#include <string.h>

#include "comm/comm.h"

struct bundle {
    struct comm *comm; /* null once the bundle has ended */
    struct errand *errands;
    int count;
    uint64_t moves;
    struct recording *recording; /* on the timeline, or null */
    struct watch watch;          /* comes last */
};

/* Clearing the watch's message too would take a fifth of a short send's time. */
static inline void bundle_open(struct bundle *bundle, struct comm *comm, struct errand *errands,
                               int count)
{
    memset(bundle, 0, offsetof(struct bundle, watch.unexplained));
    bundle->comm = comm;
    bundle->errands = errands;
    bundle->count = count;
}

/* A task's poll, once the courier has accepted the errands. */
int bundle_take_turn(void *state, bool review);

#endif
