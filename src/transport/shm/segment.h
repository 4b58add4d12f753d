/* The segment is the one file of memory that a host's ranks share. Ranks are numbered within the
 * host here. A page costs nothing until it is touched.
 *
 *     +------------------+
 *     | "gave up" words  |  one for each rank
 *     | push records     |  one for each writer, owner and lane
 *     | link areas       |  one for each pair of ranks and lane; see shm_link.c
 *     | pools            |  one for each rank and lane; see pool.h
 *     | windows          |  the program's own, one for each rank
 *     +------------------+
 */
#ifndef TRANSPORT_SHM_SEGMENT_H
#define TRANSPORT_SHM_SEGMENT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "transport/shm/pool.h"

struct local_peer {
    uint64_t fd_socket;
    atomic_bool has_our_heap;
    _Atomic(struct heap_view *) heap;
};

struct segment {
    int self;
    int size;
    int lanes;
    size_t area_bytes;
    size_t pool_bytes;
    size_t window_bytes;
    char *start;
    int fd_socket;
    pthread_mutex_t files_lock;
    struct local_peer peers[];
};

/* Setting up takes three calls, with all ranks meeting between them: open; deliver, with every
 * local peer's fd_socket filled in; attach. */
int segment_open(int self, int size, int lanes, size_t area_bytes, size_t pool_bytes,
                 size_t window_bytes, struct segment **segment);
int segment_deliver(struct segment *segment);
int segment_attach(struct segment *segment);
void segment_close(struct segment *segment);

char *segment_area(const struct segment *segment, int peer, int lane);
char *segment_pool(const struct segment *segment, int rank, int lane);
char *segment_window(const struct segment *segment, int rank);

/* Set by a rank that takes back all it has lent, before its program may touch that memory. */
static inline atomic_bool *segment_gave_up(const struct segment *segment, int rank)
{
    return (atomic_bool *)(segment->start + (size_t)rank * CACHE_LINE);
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

/* Whether `peer` can reach a range of this rank's memory, and by which offset. */
bool segment_lend(struct segment *segment, int peer, const void *start, size_t bytes,
                  uint64_t *offset);

/* Finds what `peer` lent. */
int segment_borrow(struct segment *segment, int peer, uint64_t offset, size_t bytes, char **start);

#endif
