/* This module times and checks one point. A machine's speed drifts, so whatever is to be
 * compared runs in the same processes, in alternating rounds. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "buffers.h"
#include "job.h"

struct point {
    const struct collective *collective;
    const struct type *type;
    const struct op *op; /* null if the collective does not reduce */
    int root;            /* ROOT_ROTATES also if it has none */
    int64_t requested;   /* the size on the command line */
    int64_t count;       /* elements in a block */
    int64_t bytes;       /* of the larger buffer */
};

/* One contender. */
struct side {
    LcalCommPtr comm; /* null for MPI */
    const struct buffers *buffers;
    const struct type *type; /* takes the point's bytes as this type */
};

struct result {
    double seconds; /* of one call; 0 if it was not measured */
    int64_t wrong;  /* elements, over all ranks */
};

LcalCompression measure_compression(const struct point *point, const struct side *side);

/* Collective. Gives every rank the same result for each side. */
void measure_point(const struct job *job, const struct point *point, enum place place,
                   const struct side *sides, int side_count, struct result *results);

#endif
