/* A schedule is a plan worked out for one call on one lane: its steps with their links, kernels and
 * offsets, so that running a slice is little more than adding where the slice starts. */
#ifndef COLLECTIVES_EXEC_SCHEDULE_H
#define COLLECTIVES_EXEC_SCHEDULE_H

#include "collectives/call.h"
#include "collectives/fold/fold.h"
#include "collectives/plan/plan.h"
#include "transport/link.h"

/* How a call's data is cut into slices. */
struct slicing {
    size_t piece;  /* a full slice has this many elements of each block */
    size_t stride; /* elements from one slice to the next */
    size_t count;  /* of slices */
};

/* Memory that one fold covers. The offsets are bytes from the slice's start in each buffer. */
struct span {
    size_t source;
    size_t target;
    size_t full;   /* elements in a full slice */
    size_t extent; /* elements from here in the first slice to the end of the data */
    uint8_t source_buffer;
    uint8_t target_buffer;
    uint8_t source_form;
};

struct action {
    struct link *const *from; /* null for SELF */
    struct link *const *to;
    const struct span *spans;
    fold_kernel *kernel;
    /* The plan's step, if it is a wide fold. The sizes of elements below are then unused. */
    const struct step *wide_step;
    uint64_t salt; /* added to the signature: what only the two ends of a message must agree on */
    int64_t remote_offset; /* of the first slice in the recipients' outputs, or NO_REMOTE_OFFSET */
    int operand_count;
    int recipient_count;
    int span_count;
    int own; /* the index of SELF among the operands, or -1 */
    int divisor;
    uint8_t operand_size; /* of an element */
    uint8_t result_size;
    uint8_t copy; /* enum buffer: where this rank has the result */
    uint8_t lending;
    bool receives_final;

    /* In a brief call only. */
    bool is_tiny;  /* its messages ride in their cells */
    uint8_t shape; /* see brief.c */
    size_t length; /* elements in its one span */
};

/* Starts zeroed, and keeps its memory from one call to the next. */
struct schedule {
    struct action *actions;
    struct action *end;
    struct span *spans;
    int action_capacity;
    int span_capacity;
    int max_peers; /* the most operands or recipients of a step */
    size_t scratch_bytes;
};

/* `links` lies beside plan->peers. `block_layouts` has the input's and the output's, or is null. */
int schedule_write(struct schedule *schedule, const struct plan *plan, struct link *const *links,
                   const struct call *call, const struct block_layout *block_layouts,
                   const struct slicing *slicing);
void schedule_free(struct schedule *schedule);

/* The elements of a span in the slice that starts `advance` elements on. */
static inline size_t span_length(const struct span *span, size_t advance)
{
    size_t left = span->extent > advance ? span->extent - advance : 0;

    return left < span->full ? left : span->full;
}

#endif
