/* The segment is the one file of memory that a communicator's ranks on one host share. Ranks are
 * numbered within the host here. A page costs nothing until it is touched.
 *
 *     +------------------+
 *     | rank lines       |  one for each rank: its doorbells, and whether it has given up
 *     | push records     |  one for each writer, owner and lane
 *     | link areas       |  one for each pair of ranks and lane; see shm_link.c
 *     | pools            |  one for each rank and lane; see pool.h
 *     | windows          |  the program's own, one for each rank
 *     +------------------+
 */
#ifndef TRANSPORT_SHM_SEGMENT_H
#define TRANSPORT_SHM_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "transport/link.h"
#include "transport/shm/local_peers.h"
#include "transport/shm/pool.h"

struct segment_shape {
    int self;
    int size;
    int lanes;
    size_t area_bytes;
    size_t pool_bytes;
    size_t spare_bytes; /* after each rank's last pool */
    size_t window_bytes;
};

struct segment {
    struct segment_shape shape;
    uint64_t token;
    char *start;
    struct local_peers *local_peers;
    int peer_of[]; /* by rank: its number among those */
};

/* Setting up takes three calls, with all ranks meeting between them: open, after which the caller
 * fills in `peer_of`; deliver; attach. The segment holds the local peers. */
int segment_open(const struct segment_shape *shape, uint64_t token, struct local_peers *local_peers,
                 struct segment **segment);
int segment_deliver(struct segment *segment);
int segment_attach(struct segment *segment);
void segment_close(struct segment *segment);

char *segment_area(const struct segment *segment, int peer, int lane);
char *segment_pool(const struct segment *segment, int rank, int lane);
char *segment_window(const struct segment *segment, int rank);

/* Peers read it at every message, and it is seldom written. */
struct rank_line {
    _Alignas(CACHE_LINE) struct doorbell doorbells[TRAFFIC_KINDS];
    atomic_bool gave_up; /* it has taken back all that it lent, so its program may touch that */
};

static inline atomic_bool *segment_gave_up(const struct segment *segment, int rank)
{
    return &((struct rank_line *)segment->start)[rank].gave_up;
}

static inline struct doorbell *segment_doorbells(const struct segment *segment, int rank)
{
    return ((struct rank_line *)segment->start)[rank].doorbells;
}

/* A push is a write straight into a peer's output. Its writer can be stopped halfway for any length
 * of time, so it records the range first, and a peer that gives up takes those pages away:
 *
 *     writer                            owner of the output
 *     records the range                 sets its word in segment_gave_up
 *     reads the word: if set, no push   reads the records
 *     writes, and clears the record     detaches the pages of any that stands
 *
 * Either sees the other's first step. Only pages that hold nothing but the output are pushed to, so
 * no other data is disturbed. */
struct push_record {
    _Alignas(CACHE_LINE) _Atomic uint64_t bytes; /* 0 between pushes */
    _Atomic uint64_t offset;                     /* in the owner's heap */
};

struct push_record *segment_push_record(const struct segment *segment, int writer, int owner,
                                        int lane);

/* For the thread whose call has failed, once this rank has given up. Afterwards no push reaches the
 * call's output. */
void segment_revoke(const struct segment *segment, char *output, size_t bytes);

static inline bool segment_lend(struct segment *segment, int peer, const void *start, size_t bytes,
                                uint64_t *offset)
{
    return local_peers_lend(segment->local_peers, segment->peer_of[peer], start, bytes, offset);
}

static inline int segment_borrow(struct segment *segment, int peer, uint64_t offset, size_t bytes,
                                 char **start)
{
    return local_peers_borrow(segment->local_peers, segment->peer_of[peer], offset, bytes, start);
}

#endif
