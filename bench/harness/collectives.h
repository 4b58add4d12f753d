/* This table holds all that the harness knows about each collective. */
#ifndef BENCH_COLLECTIVES_H
#define BENCH_COLLECTIVES_H

#include "lcal_api.h"
#include "types.h"

/* The arguments of one call, to LCCL or to MPI. */
struct call {
    void *send;
    void *recv;
    int64_t count; /* of one block */
    HcclDataType type;
    HcclReduceOp op;
    int root;
    int rank;
    int ranks;
    bool in_place;
    LcalCommPtr comm;
    aclrtStream stream;
};

/* Where a block of the output comes from. */
struct origin {
    int rank;  /* or PATTERN_REDUCED */
    int block; /* of the input */
};

struct collective {
    const char *name; /* as in LCCL_ALGO */
    bool reduces;
    bool rooted;
    bool one_buffer;  /* so always in place */
    bool two_buffers; /* so never in place */
    bool only_root_receives;
    bool point_to_point; /* so it has no algorithms */
    bool send_per_rank;  /* the buffer holds a block for each rank, rather than one block */
    bool recv_per_rank;
    int bus_passes; /* busbw is algbw times this times (p-1)/p; with 0 it is algbw */
    struct origin (*origin)(const struct call *call, int block);
    int (*lccl)(const struct call *call);
    int (*mpi)(const struct call *call); /* null in a build without MPI */
};

/* Ends with a null name. */
extern const struct collective collectives[];

static inline bool collective_has_one_place(const struct collective *collective)
{
    return collective->one_buffer || collective->two_buffers;
}

/* Blocks in the larger buffer. */
int collective_blocks(const struct collective *collective, int ranks);
double collective_bus_factor(const struct collective *collective, int ranks);

/* Whether MPI has such a call. op is null if there is no reduction. */
bool collective_mpi_accepts(const struct type *type, const struct op *op, int64_t count);

#endif
