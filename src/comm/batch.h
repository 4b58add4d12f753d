/* Sends and receives that proceed together: those of one group, or a single one. */
#ifndef COMM_BATCH_H
#define COMM_BATCH_H

#include "comm/comm.h"

struct batch_entry {
    struct comm *comm;
    struct stream *stream; /* null to run on this thread */
    struct errand errand;
    struct errand *placed; /* starts null; batch_submit's own */
};

/* Takes checked arguments. What is on the null stream has finished when
 * this returns. */
int batch_submit(struct batch_entry *entries, int count);

#endif
