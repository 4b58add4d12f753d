/* A collective call on its way: it waits for its turn, runs on the engine, and is watched. */
#ifndef COMM_REQUEST_H
#define COMM_REQUEST_H

#include "comm/comm.h"

struct request {
    struct comm *comm;
    struct call call;
    const void *input;
    void *output;

    uint64_t number;
    bool begun;
    uint64_t ended_ahead;  /* while it waits for its turn: what the communicator had ended, */
    int64_t waiting_since; /* and when */
};

/* Takes checked arguments. On the null stream the call has finished when this returns. */
int request_submit(struct request *request, void *stream);

#endif
