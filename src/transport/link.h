/* A link carries messages between two ranks, in order, both ways. It is what a transport gives the
 * engine and p2p. Nothing in it blocks, and one thread at a time uses it.
 *
 * To send: reserve, write the payload if given a buffer for it, post. To receive: peek, read the
 * payload where it lies, release. A link always has room for LINK_DEPTH unreleased messages, which
 * is all that a plan may count on; but links that share a pool have only so much room together.
 *
 * A payload travels in one of three ways. The sender says which would be right, and the link takes
 * the best that it can.
 *
 *     staged   sender's memory --> a buffer of the link's --> receiver's memory
 *     lent     sender's memory -----------------------------> receiver's memory, by the receiver
 *     pushed   sender's memory -----------------------------> receiver's output, by the sender
 */
#ifndef TRANSPORT_LINK_H
#define TRANSPORT_LINK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/doorbell.h"
#include "base/error.h"

enum { LINK_DEPTH = 2 };

/* After the lanes of the collectives come those of sends and receives. */
enum { HEADER_LANE, PAYLOAD_LANE, EXTRA_LANES };

/* A rank has a doorbell for each, so that a receive which waits for long does not slow the
 * collectives beside it. A link rings it for whatever the rank may be waiting for. */
enum traffic { TRAFFIC_COLLECTIVE, TRAFFIC_P2P /* and one-sided */, TRAFFIC_KINDS };

/* `lanes` counts the extra ones too. */
static inline enum traffic lane_traffic(int lane, int lanes)
{
    return lane < lanes - EXTRA_LANES ? TRAFFIC_COLLECTIVE : TRAFFIC_P2P;
}

/* Link calls return 0, this, or an error code. */
enum { LINK_AGAIN = 1 };

enum { NO_REMOTE_OFFSET = -1 };

/* How much a sender wants to push. */
enum push {
    PUSH_UNLESS_LENT, /* if the output is known to be exposed, and lending is impossible */
    PUSH_IF_EXPOSED,  /* if it is known to be exposed */
    PUSH_OR_WAIT,     /* and reserve waits until the receiver has said whether it is */
};

/* A message about to be sent. The fields after `bytes` are chances that the link may take. */
struct send_descriptor {
    uint64_t signature;
    size_t bytes;
    const char *zero_copy_source; /* may be lent, from post until flush is done; or null */
    int64_t remote_offset;        /* where it belongs in the receiver's output, if anywhere */
    enum push push;
    bool answer; /* the payload may replace the message that has been peeked, which must then be
                  * released between reserve and post */
};

struct send_buffer {
    char *space;                /* where to write the payload; null if it is lent */
    bool is_output;             /* the space lies in the receiver's output */
    bool is_cold;               /* the receiver may have been the last to touch it */
    const struct link *blocker; /* after LINK_AGAIN: another link that is in the way, or null */
};

struct link;

struct link_calls {
    /* May be repeated; the last one before post counts. A message to several peers is reserved on
     * all their links before any post, and those may give the same space. */
    int (*reserve)(struct link *link, const struct send_descriptor *desc,
                   struct send_buffer *buffer);
    void (*post)(struct link *link, const struct send_descriptor *desc);

    /* The oldest message's signature, for a receiver that does not know what to expect. */
    int (*probe)(struct link *link, uint64_t *signature);
    /* Fails with LCAL_ERROR_MISMATCH if the oldest message is not the one described. */
    int (*peek)(struct link *link, uint64_t signature, size_t bytes, const char **payload);
    /* Fails if the payload was lent and its sender has given up meanwhile. */
    int (*release)(struct link *link);

    /* Lets messages of this signature go straight into `output`, unless that is null; peek then
     * points there. */
    void (*expose)(struct link *link, uint64_t signature, char *output, size_t bytes);

    /* 0 once nothing that was posted needs this rank's memory or help any longer. */
    int (*flush)(struct link *link);

    /* The signature of the last message posted, or LINK_AGAIN if the peer has released it. Null if
     * transport_flush waits to hear of each message. */
    int (*probe_posted)(struct link *link, uint64_t *signature);
};

struct link {
    const struct link_calls *calls;
    int peer;
    size_t max_bytes;         /* of a staged message */
    bool needs_flush;         /* set by post, cleared by flush */
    uint64_t stray_signature; /* of the message that peek refused */
    _Atomic uint64_t bytes_sent;
    const atomic_bool *peer_has_left; /* or has failed; it takes no more messages */
};

/* For the transports. Other threads only read the count, so it needs no locked instruction. */
static inline void link_count_sent(struct link *link, size_t bytes)
{
    uint64_t before = atomic_load_explicit(&link->bytes_sent, memory_order_relaxed);

    atomic_store_explicit(&link->bytes_sent, before + bytes, memory_order_relaxed);
}

static inline int link_refuse(struct link *link, uint64_t signature)
{
    link->stray_signature = signature;
    return error_set(LCAL_ERROR_MISMATCH,
                     "rank %d sent a message of another call; make every rank make the same calls",
                     link->peer);
}

#endif
