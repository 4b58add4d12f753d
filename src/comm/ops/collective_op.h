/* This is a collective call as an operation. A communicator's collectives run one at a time, in the
 * order of their numbers, whatever their streams. */
#ifndef COMM_OPS_COLLECTIVE_OP_H
#define COMM_OPS_COLLECTIVE_OP_H

#include "comm/comm.h"

struct collective_op {
    struct op op;

    /* The maker's. */
    struct comm *comm;
    struct call call;
    const void *input;
    void *output;
    const struct block_layout *block_layouts; /* the input's and the output's, or null */
    struct compiled_call
        *compiled;    /* the caller's own, kept for repeats of this very call; or null */
    const char *name; /* a prepared operation's, or null */

    uint64_t number;
    uint64_t ended_ahead; /* while it waits for its turn: what the communicator had ended */
    bool has_begun;       /* on the engine */
    bool owns_block_layouts;
};

/* Takes checked arguments. Without a stream the call has finished when this returns. */
int collective_op_submit(struct collective_op *op, struct stream *stream);

/* For a caller that queues one itself: its type, and its task's admit and poll. */
extern const struct op_type collective_op_type;
void collective_op_take_number(void *state);
int collective_op_poll(void *state, bool check_deadline);

#endif
