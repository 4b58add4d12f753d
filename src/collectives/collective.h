/* This lists the collectives. A block is one rank's part of the data, and a collective is described
 * by which blocks its input and its output hold. */
#ifndef COLLECTIVES_COLLECTIVE_H
#define COLLECTIVES_COLLECTIVE_H

#include <stdbool.h>

enum collective {
    ALLREDUCE,
    ALLGATHER,
    REDUCESCATTER,
    BROADCAST,
    BARRIER,
    REDUCE,
    GATHER,
    SCATTER,
    ALLTOALL,
    ALLTOALLV,
    ALLGATHERV,
    REDUCESCATTERV,
    COLLECTIVE_COUNT
};

enum buffer { INPUT, OUTPUT, SCRATCH, NOWHERE };

enum extent {
    EVERY_BLOCK,
    OWN_BLOCK,
    EVERY_BLOCK_AT_ROOT, /* and none elsewhere */
};

struct collective_traits {
    const char *name;  /* in settings */
    const char *title; /* in messages */
    enum extent input;
    enum extent output;
    bool reduces;
    bool rooted;
    bool block_per_rank; /* otherwise an algorithm may cut the data as it likes */
    bool uneven;         /* those blocks have lengths of their own */
    bool transposes;     /* rank i's input block j becomes rank j's output block i */
};

/* In the header, so that each entry point's checks compile to those that its collective needs. A
 * barrier is an AllReduce of nothing. */
/* clang-format off */
static const struct collective_traits collective_traits[COLLECTIVE_COUNT] = {
    [ALLREDUCE]      = {"allreduce", "AllReduce", EVERY_BLOCK, EVERY_BLOCK, .reduces = true},
    [ALLGATHER]      = {"allgather", "AllGather", OWN_BLOCK, EVERY_BLOCK, .block_per_rank = true},
    [REDUCESCATTER]  = {"reducescatter", "ReduceScatter", EVERY_BLOCK, OWN_BLOCK,
                        .reduces = true, .block_per_rank = true},
    [BROADCAST]      = {"broadcast", "Broadcast", EVERY_BLOCK_AT_ROOT, EVERY_BLOCK, .rooted = true},
    [BARRIER]        = {"barrier", "Barrier", EVERY_BLOCK, EVERY_BLOCK, .reduces = true},
    [REDUCE]         = {"reduce", "Reduce", EVERY_BLOCK, EVERY_BLOCK_AT_ROOT,
                        .reduces = true, .rooted = true},
    [GATHER]         = {"gather", "Gather", OWN_BLOCK, EVERY_BLOCK_AT_ROOT,
                        .rooted = true, .block_per_rank = true},
    [SCATTER]        = {"scatter", "Scatter", EVERY_BLOCK_AT_ROOT, OWN_BLOCK,
                        .rooted = true, .block_per_rank = true},
    [ALLTOALL]       = {"alltoall", "AlltoAll", EVERY_BLOCK, EVERY_BLOCK,
                        .block_per_rank = true, .transposes = true},
    [ALLTOALLV]      = {"alltoallv", "AlltoAllV", EVERY_BLOCK, EVERY_BLOCK,
                        .block_per_rank = true, .uneven = true, .transposes = true},
    [ALLGATHERV]     = {"allgatherv", "AllGatherV", OWN_BLOCK, EVERY_BLOCK,
                        .block_per_rank = true, .uneven = true},
    [REDUCESCATTERV] = {"reducescatterv", "ReduceScatterV", EVERY_BLOCK, OWN_BLOCK,
                        .reduces = true, .block_per_rank = true, .uneven = true},
};
/* clang-format on */

/* Ignores letter case. */
int collective_parse(const char *name, enum collective *collective);

static inline bool extent_holds(enum extent extent, int vrank, int root, int block)
{
    return extent == EVERY_BLOCK || vrank == (extent == OWN_BLOCK ? block : root);
}

#endif
