/* A pool is where a rank stages its messages to all local peers, on one lane. So a message can be
 * long however many peers there are, and one that goes to several is written once.
 *
 *     half 0   | to 1 | to 2 | to 1, 2 and 3 |          being read
 *     half 1   | to 3 | ...                             being filled
 *
 * The sender fills one half from its start, and changes to the other once all of that one's readers
 * have released it. It waits only if its half is full and the other is still being read. So it can
 * always have a half's worth of messages unread, and the checker proves that no plan needs more.
 *
 * A pool is the sender's private bookkeeping: readers see only offsets. */
#ifndef TRANSPORT_SHM_POOL_H
#define TRANSPORT_SHM_POOL_H

#include "base/arithmetic.h"
#include "transport/link.h"

/* What a link knows of how far its peer has read. */
struct pool_reader {
    const struct link *link;
    const _Atomic uint64_t *released; /* the peer's count of messages */
    uint64_t known_released;
    uint64_t reads_until[2]; /* its last message in each half; 0 if it is not listed there */
    struct pool_reader *next[2];
};

/* Starts zeroed but for `half_bytes`. */
struct pool {
    size_t half_bytes;
    int half;                       /* the one that is being filled */
    size_t used;                    /* of that half */
    bool is_reserved;               /* an offset has been given out, and not yet posted */
    struct pool_reader *readers[2]; /* for each half, a list of those that may still read it */

    /* For shm_link.c. */
    size_t spare_bytes; /* that each link has of its own after the halves; or 0 */
    int64_t full_since; /* or 0 */
};

static inline bool reader_has_released(struct pool_reader *reader, uint64_t sequence)
{
    if (reader->known_released < sequence) /* acquires the release in shm_release_cell */
        reader->known_released = MAX(reader->known_released,
                                     atomic_load_explicit(reader->released, memory_order_acquire));
    return reader->known_released >= sequence;
}

/* Gives the offset of the next message, the same one until that is posted. Returns null; or, if
 * there is no room, a link whose peer is in the way. */
const struct link *pool_reserve(struct pool *pool, size_t bytes, uint64_t *offset);

/* For each recipient of the reserved message. `sequence` is its number on that link. */
void pool_post(struct pool *pool, uint64_t offset, size_t bytes, struct pool_reader *reader,
               uint64_t sequence);

#endif
