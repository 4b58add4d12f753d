/* A collective call on its way: it waits for its turn, runs on the engine, and is watched. */
#ifndef COMM_REQUEST_H
#define COMM_REQUEST_H

#include "comm/comm.h"
#include "device_emu/stream.h"

struct request {
    struct comm *comm;
    struct call call;
    const void *input;
    void *output;
    const struct spacing *spacings; /* the input's and the output's, or null */
    struct route *route; /* the caller's own, kept for repeats of this very call; or null */
    const char *name;    /* a prepared operation's, or null */
    void *copies;        /* of the spacings, while the request is queued */

    uint64_t number;
    bool begun;
    uint64_t ended_ahead;  /* while it waits for its turn: what the communicator had ended, */
    int64_t waiting_since; /* and when */
};

/* Takes checked arguments. Without a stream the call has finished when this returns. */
int request_submit(struct request *request, struct stream *stream);

/* A task's two calls, for a caller that queues a request itself. */
void request_take_number(void *state);
int request_take_turn(void *state, bool review);

#endif
