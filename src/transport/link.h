/* A link carries messages between two ranks, in order, both ways. Nothing in it blocks.
 *
 * To send: reserve, write the payload if given space for it, post. To receive: peek, read the
 * payload where it lies, release. A link always has room for LINK_DEPTH unreleased messages, which
 * is all that a plan may count on. One thread at a time uses a link. */
#ifndef TRANSPORT_LINK_H
#define TRANSPORT_LINK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { LINK_DEPTH = 2 };

/* Link calls return 0, this, or an error code. */
enum { LINK_AGAIN = 1 };

enum { NO_REMOTE_OFFSET = -1 };

/* A message about to be sent. The fields after `bytes` are chances that the link may take. */
struct send_descriptor {
    uint64_t signature;
    size_t bytes;
    const char
        *zero_copy_source; /* if not null, holds the payload from post until the link has settled */
    int64_t
        remote_offset; /* where the payload belongs in the receiver's output, or NO_REMOTE_OFFSET */
    bool push;         /* the sender would rather write the payload there than lend it */
    bool patient;      /* and will wait to hear whether it may */
    bool answer; /* the payload may replace the message that has been peeked, which must then be
                  * released between reserve and post */
};

struct send_buffer {
    char *space;    /* where to write the payload; null if the loan is taken */
    bool is_output; /* the space lies in the receiver's output */
    bool is_cold;   /* the receiver may have been the last to touch it */
};

struct link;

struct link_calls {
    /* May be repeated; the last one before post counts. */
    int (*reserve)(struct link *link, const struct send_descriptor *desc,
                   struct send_buffer *buffer);
    void (*post)(struct link *link, const struct send_descriptor *desc);

    /* The oldest message's signature, for a receiver that does not know what to expect. */
    int (*probe)(struct link *link, uint64_t *signature);
    /* Fails with LCAL_ERROR_MISMATCH if the oldest message is not the one described. */
    int (*peek)(struct link *link, uint64_t signature, size_t bytes, const char **payload);
    /* Fails if the payload was lent and its lender has given up meanwhile. */
    int (*release)(struct link *link);

    /* Lets the peer land messages of this signature in `output`, unless that is null; peek then
     * points there. */
    void (*expose)(struct link *link, uint64_t signature, char *output, size_t bytes);

    /* 0 once nothing that was posted needs this rank's memory or help any longer. */
    int (*flush)(struct link *link);
};

struct link {
    const struct link_calls *calls;
    int peer;
    bool needs_flush;         /* set by post, cleared by settle */
    uint64_t stray_signature; /* of the message that peek refused */
    _Atomic uint64_t bytes_sent;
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
