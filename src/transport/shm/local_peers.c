#include "transport/shm/local_peers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "device_emu/heap.h"
#include "transport/shm/fd_passing.h"

/* A segment's label is its token with this bit, and a heap's is its rank. */
#define SEGMENT_LABEL (UINT64_C(1) << 63)

struct local_peer {
    uint64_t socket_name;
    atomic_bool has_our_heap;
    _Atomic(struct heap_view *) heap;
};

/* Any thread may find the file that another's split is waiting for. */
struct arrived_segment {
    uint64_t label;
    int file;
    struct arrived_segment *next;
};

struct local_peers {
    atomic_int holders;
    int self;
    int count;
    int socket;
    pthread_mutex_t lock; /* for taking files */
    struct arrived_segment *segments;
    struct local_peer at[];
};

/* ---- Files ---- */

static int keep_segment(struct local_peers *peers, uint64_t label, int *file)
{
    struct arrived_segment *segment = malloc(sizeof(*segment));

    if (!segment)
        return error_no_memory("the host's shared memory");
    *segment = (struct arrived_segment){label, *file, peers->segments};
    peers->segments = segment;
    *file = -1;
    return 0;
}

static int accept_file(struct local_peers *peers, uint64_t label, int *file)
{
    struct heap_view *view;

    if (label & SEGMENT_LABEL)
        return keep_segment(peers, label, file);
    if (label >= (uint64_t)peers->count || peers->at[label].heap)
        return 0;
    TRY(heap_view_open(*file, &view));
    /* Released to the acquire in local_peers_borrow. */
    atomic_store_explicit(&peers->at[label].heap, view, memory_order_release);
    return 0;
}

/* Takes the files that have come, up to the one with this label. */
static int collect_files(struct local_peers *peers, uint64_t wanted)
{
    uint64_t label = ~wanted;
    int file;
    int code = 0;

    pthread_mutex_lock(&peers->lock);
    while (!code && label != wanted && !(code = fd_passing_take(peers->socket, &label, &file)) &&
           file >= 0) {
        code = accept_file(peers, label, &file);
        descriptor_close(&file);
    }
    pthread_mutex_unlock(&peers->lock);
    return code;
}

int local_peers_send_segment(struct local_peers *peers, int peer, uint64_t token, int file)
{
    return fd_passing_send(peers->at[peer].socket_name, token | SEGMENT_LABEL, file);
}

static int unlist_segment(struct arrived_segment **place)
{
    struct arrived_segment *segment = *place;
    int file = segment->file;

    *place = segment->next;
    free(segment);
    return file;
}

int local_peers_take_segment(struct local_peers *peers, uint64_t token, int *file)
{
    struct arrived_segment **place = &peers->segments;

    TRY(collect_files(peers, token | SEGMENT_LABEL));
    pthread_mutex_lock(&peers->lock);
    while (*place && (*place)->label != (token | SEGMENT_LABEL))
        place = &(*place)->next;
    *file = *place ? unlist_segment(place) : -1;
    pthread_mutex_unlock(&peers->lock);
    if (*file < 0)
        return error_set(LCAL_ERROR_TRANSPORT,
                         "the host's shared memory never arrived; try LCCL_BACKEND=fabric");
    return 0;
}

/* ---- Device memory ---- */

bool local_peers_lend(struct local_peers *peers, int peer, const void *start, size_t bytes,
                      uint64_t *offset)
{
    struct local_peer *borrower = &peers->at[peer];

    if (!heap_locate(start, bytes, offset))
        return false;
    /* If the file cannot be sent just now, this message is staged and the next tries again. */
    if (!borrower->has_our_heap &&
        fd_passing_send(borrower->socket_name, peers->self, heap_file()) == 0)
        borrower->has_our_heap = true;
    return borrower->has_our_heap;
}

int local_peers_borrow(struct local_peers *peers, int peer, uint64_t offset, size_t bytes,
                       char **start)
{
    struct local_peer *lender = &peers->at[peer];

    if (!atomic_load_explicit(&lender->heap, memory_order_acquire))
        TRY(collect_files(peers, peer));
    if (!lender->heap)
        return error_set(LCAL_ERROR_TRANSPORT, "a peer lent memory that it never shared");
    return heap_view_find(lender->heap, offset, bytes, start);
}

/* ---- Life ---- */

int local_peers_open(int self, int count, struct local_peers **result, uint64_t *socket_name)
{
    struct local_peers *peers = calloc(1, sizeof(*peers) + count * sizeof(struct local_peer));

    *result = peers;
    if (!peers)
        return error_no_memory("the host's ranks");
    *peers = (struct local_peers){1, self, count, -1, PTHREAD_MUTEX_INITIALIZER};
    return count > 1 ? fd_passing_open(socket_name, &peers->socket) : 0;
}

void local_peers_learn(struct local_peers *peers, int peer, uint64_t socket_name)
{
    peers->at[peer].socket_name = socket_name;
}

void local_peers_hold(struct local_peers *peers)
{
    peers->holders++;
}

void local_peers_release(struct local_peers *peers)
{
    if (!peers || --peers->holders)
        return;
    while (peers->segments)
        descriptor_close(&(int){unlist_segment(&peers->segments)});
    for (int peer = 0; peer < peers->count; peer++)
        heap_view_close(peers->at[peer].heap);
    descriptor_close(&peers->socket);
    pthread_mutex_destroy(&peers->lock);
    free(peers);
}
