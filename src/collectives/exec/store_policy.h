/* This decides which stores are streamed: written around the caches, and not through them. There
 * are two reasons to stream.
 *
 * An output that is too large for the caches would only evict what is still needed. That is decided
 * by size.
 *
 * A cold buffer is one that a peer read last. Between cores that share a cache, ordinary stores to
 * it are about twice as fast as streamed ones. Between cores that do not, each must first take its
 * line back, and they are four times slower. Which case holds cannot be looked up, since a virtual
 * machine's cores move. So the sender times its stores, and now and then tries the other way. */
#ifndef COLLECTIVES_EXEC_STORE_POLICY_H
#define COLLECTIVES_EXEC_STORE_POLICY_H

#include <stdint.h>

#include "base/arithmetic.h"

#define MIN_TIMED_BYTES (8 * KIB) /* a shorter message is not worth reading the clock for */

/* A core streams and stores by different queues, and is fastest using both. That ends when the half
 * left to the caches is far too large for them as well. */
enum streaming { STREAM_NONE, STREAM_HALF, STREAM_ALL };

/* For the repeats of one call. Starts zeroed. */
struct store_policy {
    enum streaming outputs; /* in the call under way */
    bool streams_cold;      /* likewise */

    bool is_warm; /* the first call either way meets the lines as the other left them */
    bool on_trial;
    unsigned calls; /* that were warm */
    int64_t time;   /* of this call's stores to cold buffers */
    size_t bytes;
    float cost[2]; /* the time for a byte, by `streams_cold` */
};

/* Closes the last call's account, and decides for the next. That one brings `footprint` bytes into
 * the caches, which `local_size` ranks share. */
void store_policy_begin(struct store_policy *policy, size_t footprint, int local_size);

#endif
