/* Sends and receives that proceed together: those of one group, or a single one. */
#ifndef COMM_BATCH_H
#define COMM_BATCH_H

#include "comm/comm.h"

struct batch_entry {
    struct errand errand;
    struct comm *comm;
    struct stream *stream; /* null to run on this thread */
    void *comm_handle;     /* the program's names for those two */
    void *stream_handle;
    struct errand *placed; /* batch_submit's own */
};

enum { FEW_ENTRIES = 8 };

/* Takes checked arguments. What is on the null stream has finished when this returns. */
int batch_submit(struct batch_entry *entries, int count);

#endif
