/* The straggler is the rank that is most often last to a collective call. The last to come waits
 * least, so the ranks' delays show it, and their clocks need not agree. */
#ifndef INFO_STATUS_STRAGGLER_H
#define INFO_STATUS_STRAGGLER_H

#include "census.h"

struct straggler {
    int rank;
    uint64_t calls; /* the latest, for which every rank's delays are known */
    int times_last;
    double seconds; /* for which the others then waited longer, on average */
};

/* False if no rank has kept the others waiting, or not all have answered. */
bool straggler_find(const struct communicator *communicator, struct straggler *straggler);

#endif
