/* Decides whether to write memory that a peer has last read through the caches or around them.
 *
 * Between cores that share a cache, ordinary stores are about twice as fast as streaming ones.
 * Between cores that do not, each must first take its line back, and they are four times slower.
 * Which case holds cannot be looked up, since a virtual machine's cores move. So the sender times
 * its writes, and now and then tries the other way. */
#ifndef COLLECTIVES_EXEC_STORE_POLICY_H
#define COLLECTIVES_EXEC_STORE_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For the repeats of one call. Starts zeroed. */
struct store_policy {
    bool streams; /* in the call under way */
    bool warm;    /* the first call either way meets the lines as the other left them, and does not
                     count */
    bool on_trial;
    unsigned calls; /* that counted */
    int64_t time;   /* of that call's writes */
    size_t bytes;
    float cost[2]; /* the time for a byte, by `streams` */
};

/* Closes the last call's account, and decides for the next. */
void store_policy_begin(struct store_policy *store_policy);

#endif
