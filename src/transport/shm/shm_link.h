/* An shm link joins two ranks of one host, through their shared segment.
 *
 * Each direction of a link is a ring of cells, one cache line for each message. A tiny payload
 * rides in its cell. For a larger one the cell says where it lies: in the sender's pool, in a slot,
 * or in device memory that one side has lent or exposed.
 *
 *     one page                                       unless the link stages in a pool
 *     +-------------------+-------------------+      +-------------+-----------+-----------+
 *     | low rank to high: | high rank to low: |      | 2 slots     | 2 of the  | 2 of the  |
 *     | cells, releases,  | the same          |      | that travel | low rank  | high rank |
 *     | exposed output    |                   |      |             |           |           |
 *     +-------------------+-------------------+      +-------------+-----------+-----------+
 *
 * A slot is cheapest to write for the core that touched it last. So two slots travel: whoever
 * receives one keeps it, and sends in it next. When traffic runs one way the sender soon holds
 * neither, and falls back on two home slots of its own.
 *
 * What concerns cells is inline here, so that a small call can use it without link_calls. */
#ifndef TRANSPORT_SHM_SHM_LINK_H
#define TRANSPORT_SHM_SHM_LINK_H

#include <string.h>

#include "base/inline.h"
#include "transport/link.h"
#include "transport/shm/segment.h"

/* A payload of up to so many bytes rides in the cache line that announces it. */
enum { CELL_PAYLOAD = 40 };

enum { CELLS = 16, TRAVELLERS = 2, SLOTS = TRAVELLERS + 2 * LINK_DEPTH };

/* Where a payload is: in the slot of that number, or one of these. */
enum { IN_CELL = SLOTS, IN_POOL, IN_SPARE, IN_SENDER, IN_RECEIVER };

struct cell {
    _Atomic uint64_t sequence; /* of the message in it, from 1 */
    uint64_t signature;
    uint16_t bytes; /* the low half; the signature vouches for the rest */
    uint8_t where;
    bool exposes;      /* the sender exposed its output last time, so it may again */
    uint32_t released; /* the low half of the sender's own count, which saves a look at it */
    union {
        char payload[CELL_PAYLOAD];
        uint64_t offset; /* in the sender's pool or heap, or in the receiver's output */
    };
};

_Static_assert(sizeof(struct cell) == CACHE_LINE, "flag and payload share one line");

/* The sender writes the cells, the receiver all the rest. */
struct direction {
    struct cell cells[CELLS];
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t released;
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t exposed_signature;
    uint64_t exposed_offset;
    uint64_t exposed_start, exposed_end; /* the part of the output that may be pushed to */
};

struct shm_link {
    struct link link;
    struct direction *out;
    struct direction *in;
    struct doorbell *doorbell; /* the peer's */
    uint64_t posted;
    struct pool_reader peer; /* of those posted */
    uint64_t released;
    int peeked;   /* where the peeked payload is */
    int reserved; /* where the next one will be */
    bool answering;
    uint64_t offset;
    _Alignas(
        uint64_t) char tiny[CELL_PAYLOAD]; /* waits here, as the receiver is polling the cell */
    int held_count;
    int held[TRAVELLERS]; /* the latest to arrive is last */
    int first_home;
    uint64_t home_busy_until[LINK_DEPTH];
    uint64_t spare_busy_until;
    uint64_t lent_until;
    char *exposed; /* null if the latest call exposed nothing */
    bool peer_exposes;
    struct push_record *push;
    struct pool *pool; /* null if it stages in slots */
    char *own_pool;
    const char *peer_pool;
    char *slots;
    size_t slot_bytes;
    struct segment *segment;
    int local_peer;
};

/* The area that a link needs, if it has slots for messages of up to `slot_bytes`. */
size_t shm_link_area_bytes(size_t slot_bytes);

/* It stages in the pool, or in slots if that is null. Returns null if out of memory. Free the link
 * with free. */
struct link *shm_link_open(struct segment *segment, int local_peer, int lane, size_t slot_bytes,
                           struct pool *pool);

/* For up to CELL_PAYLOAD bytes, which take less time than a call of memcpy. */
INLINE void copy_tiny(char *to, const char *from, size_t bytes)
{
    if (bytes >= 8) {
        for (size_t at = 0; at < bytes - 8; at += 8)
            memcpy(to + at, from + at, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes >= 4) {
        memcpy(to, from, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
    } else {
        for (size_t at = 0; at < bytes; at++)
            to[at] = from[at];
    }
}

/* ---- Sending ---- */

/* Whether there is a free cell. */
INLINE bool shm_has_room(struct shm_link *link)
{
    return link->posted - link->peer.known_released < CELLS ||
           reader_has_released(&link->peer, link->posted + 1 - CELLS);
}

INLINE struct cell *shm_free_cell(const struct shm_link *link)
{
    return &link->out->cells[link->posted % CELLS];
}

/* Sends the free cell, which has its payload or offset already. */
INLINE void shm_publish(struct shm_link *link, struct cell *cell, uint64_t signature, size_t bytes,
                        int where)
{
    cell->signature = signature;
    cell->bytes = (uint16_t)bytes;
    cell->where = (uint8_t)where;
    cell->exposes = link->exposed != NULL;
    cell->released = (uint32_t)link->released;
    /* Released to the acquire in shm_has_come. */
    atomic_store_explicit(&cell->sequence, ++link->posted, memory_order_release);
    link_count_sent(&link->link, bytes);
    doorbell_ring(link->doorbell);
}

/* For up to CELL_PAYLOAD bytes, on a link that has room. */
INLINE void shm_send_tiny(struct shm_link *link, uint64_t signature, const char *payload,
                          size_t bytes)
{
    struct cell *cell = shm_free_cell(link);

    copy_tiny(cell->payload, payload, bytes);
    shm_publish(link, cell, signature, bytes, IN_CELL);
}

/* ---- Receiving ---- */

INLINE const struct cell *shm_next_cell(const struct shm_link *link)
{
    return &link->in->cells[link->released % CELLS];
}

/* Whether the next cell has its message. */
INLINE bool shm_has_come(const struct shm_link *link, const struct cell *cell)
{
    uint64_t expected = link->released + 1;

    /* Acquires the release in shm_publish. */
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == expected;
}

/* For a message that has come: refuses it unless it is the one described, and takes note of what
 * its cell says about the peer. */
INLINE int shm_accept(struct shm_link *link, const struct cell *cell, uint64_t signature,
                      size_t bytes)
{
    if (cell->signature != signature || cell->bytes != (uint16_t)bytes)
        return link_refuse(&link->link, cell->signature);

    uint32_t news = cell->released - (uint32_t)link->peer.known_released;
    if (news <= link->posted - link->peer.known_released)
        link->peer.known_released += news;
    link->peer_exposes = cell->exposes;
    return 0;
}

/* Gives the next cell back to its sender. For a tiny message that is all there is to release. */
INLINE void shm_release_cell(struct shm_link *link)
{
    /* Released to the acquire in reader_has_released. */
    atomic_store_explicit(&link->in->released, ++link->released, memory_order_release);
    doorbell_ring(link->doorbell);
}

#endif
