/* This is a collective call as an operation. A communicator's collectives run one at a time, in the
 * order of their numbers, whatever their streams. */
#ifndef COMM_OPS_COLLECTIVE_OP_H
#define COMM_OPS_COLLECTIVE_OP_H

#include "collectives/exec/call_cache.h"
#include "collectives/exec/engine.h"
#include "comm/ops/op.h"

/* What a communicator's collectives share. */
struct collective_queue {
    _Atomic uint64_t submitted;
    _Atomic uint64_t ended; /* the number of the last that has run, well or not */
    int rank;
    int size;
    bool logs_calls;
    struct timeline *timeline; /* the driver's */
    struct op_driver *driver;
    struct engine engine;
    struct flight_recorder flight_recorder;
    struct call_cache call_cache;
};

struct collective_op {
    struct op op;

    /* Filled in by whoever submits it. */
    struct collective_queue *queue;
    struct call call;
    const void *input;
    void *output;
    const struct block_layout *block_layouts; /* the input's and the output's, or null */
    struct compiled_call *compiled;           /* kept for repeats of this call, or null */
    const char *name;                         /* a prepared operation's, or null */

    uint64_t number;
    uint64_t ended_ahead; /* while it waits for earlier calls: the last that had ended */
    bool has_begun;       /* on the engine */
    bool owns_block_layouts;
};

/* The two ways of collective_op_submit. The first gives every turn through the driver. The second
 * gives the first turn itself, which is the only one that most small calls need, and goes to the
 * driver with whatever is left: a wait or a failure. */
int collective_op_drive(struct collective_queue *queue, struct call call, const void *input,
                        void *output, const struct block_layout *block_layouts,
                        struct stream *stream);
int collective_op_run(struct collective_queue *queue, struct call call, const void *input,
                      void *output);

/* Takes checked arguments. Without a stream the call has finished when this returns. */
INLINE int collective_op_submit(struct collective_queue *queue, struct call call, const void *input,
                                void *output, const struct block_layout *block_layouts,
                                struct stream *stream)
{
    if (stream || block_layouts || queue->logs_calls || queue->timeline)
        return collective_op_drive(queue, call, input, output, block_layouts, stream);
    return collective_op_run(queue, call, input, output);
}

/* The library's own AllGather, in place, of `bytes` from each rank. */
int collective_op_share(struct collective_queue *queue, void *all, size_t bytes,
                        struct stream *stream);

/* For a caller that queues one itself: its type, and its task's admit and poll. */
extern const struct op_type collective_op_type;
void collective_op_take_number(void *state);
int collective_op_poll(void *state, bool check_deadline);

#endif
