/* This module counts the work in a call, from all ranks' plans and the slices that the library
 * would cut. Unlike times, the counts hold on any machine, however many cores it has.
 *
 * The buffers are taken to come from malloc, so that every message is staged, and the call to be
 * out of place. */
#ifndef COLLECTIVES_VERIFY_COUNTS_H
#define COLLECTIVES_VERIFY_COUNTS_H

#include "collectives/algorithms/algorithm.h"
#include "collectives/call.h"
#include "transport/transport.h"

enum rank_count {
    /* Sent and received. */
    COUNT_MESSAGES,
    /* Bytes that folds and copies write, for each byte of the larger buffer. A message is staged
     * once for all its local recipients, and once for each other. */
    COUNT_COPIES,
    /* Cache lines shared with local peers: a cell for each message, and the payloads read. */
    COUNT_LINES,
    RANK_COUNTS
};

struct call_counts {
    double most[RANK_COUNTS]; /* each of the rank that has the most */
    double mean[RANK_COUNTS];

    /* Bytes that go to another NUMA node, on any host, once for each recipient there. Ranks whose
     * node is unknown count as one if their places are the same. */
    int numa_nodes;
    double numa_bytes;
    double least_numa_bytes; /* that any algorithm needs */
};

struct counted_job {
    const struct place *places; /* by rank */
    const struct layout *layout;
    const struct transport_shape *shape;
};

/* Uneven blocks all have the call's count. */
int counts_of_call(const struct counted_job *job, const struct algorithm *algorithm,
                   const struct call *call, struct call_counts *counts);

#endif
