#include "transport/shm/segment.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "device_emu/heap.h"
#include "device_emu/mapping.h"
#include "transport/shm/fd_passing.h"

#define ALIGNMENT (64 * KIB) /* the largest page size */

/* Buffers that lie a large power of two apart evict each other from the first-level cache. */
#define WINDOW_SKEW (37 * ALIGNMENT)
#define POOL_SKEW (9 * KIB / 2)

enum { PREFETCHED_BYTES = 2 * CACHE_LINE };
enum { SEGMENT_LABEL = -1 }; /* a heap's label is its rank */

static size_t record_offset(const struct segment *segment, int writer, int owner, int lane)
{
    size_t pair = (size_t)owner * segment->size + writer;

    return round_up((size_t)segment->size * CACHE_LINE, PREFETCHED_BYTES) +
           (pair * segment->lanes + lane) * sizeof(struct push_record);
}

static size_t area_offset(const struct segment *segment, int low, int high, int lane)
{
    size_t pair = (size_t)high * (high - 1) / 2 + low;

    return round_up(record_offset(segment, 0, segment->size, 0), ALIGNMENT) +
           (pair * segment->lanes + lane) * segment->area_bytes;
}

static size_t pool_offset(const struct segment *segment, int rank, int lane)
{
    return round_up(area_offset(segment, 0, segment->size, 0), ALIGNMENT) +
           ((size_t)rank * segment->lanes + lane) * segment->pool_bytes + rank * POOL_SKEW;
}

static size_t window_offset(const struct segment *segment, int rank)
{
    return round_up(pool_offset(segment, segment->size, 0), ALIGNMENT) +
           rank * (round_up(segment->window_bytes, ALIGNMENT) + WINDOW_SKEW);
}

char *segment_area(const struct segment *segment, int peer, int lane)
{
    return segment->start +
           area_offset(segment, MIN(segment->self, peer), MAX(segment->self, peer), lane);
}

char *segment_pool(const struct segment *segment, int rank, int lane)
{
    return segment->start + pool_offset(segment, rank, lane);
}

char *segment_window(const struct segment *segment, int rank)
{
    return segment->start + window_offset(segment, rank);
}

int segment_open(int self, int size, int lanes, size_t area_bytes, size_t pool_bytes,
                 size_t window_bytes, struct segment **result)
{
    struct segment *segment = calloc(1, sizeof(*segment) + size * sizeof(struct local_peer));

    *result = segment;
    if (!segment)
        return error_no_memory("the host's ranks");
    segment->self = self;
    segment->size = size;
    segment->lanes = lanes;
    segment->area_bytes = area_bytes;
    segment->pool_bytes = pool_bytes;
    segment->window_bytes = window_bytes;
    segment->fd_socket = -1;
    pthread_mutex_init(&segment->files_lock, NULL);
    return size > 1 ? fd_passing_open(&segment->peers[self].fd_socket, &segment->fd_socket) : 0;
}

int segment_deliver(struct segment *segment)
{
    size_t bytes = window_offset(segment, segment->size);
    int file;

    if (segment->self != 0)
        return 0;
    TRY(mapping_create_file("lccl-windows", bytes, &file));
    int code = mapping_open(file, bytes, &segment->start);
    for (int peer = 1; peer < segment->size && !code; peer++)
        code = fd_passing_send(segment->peers[peer].fd_socket, SEGMENT_LABEL, file);
    descriptor_close(&file);
    return code;
}

static int accept_file(struct segment *segment, int label, int file)
{
    struct heap_view *view;

    if (label == SEGMENT_LABEL && !segment->start)
        return mapping_open(file, window_offset(segment, segment->size), &segment->start);
    if (label < 0 || label >= segment->size || segment->peers[label].heap)
        return 0;
    TRY(heap_view_open(file, &view));
    /* Released to the acquire in segment_borrow. */
    atomic_store_explicit(&segment->peers[label].heap, view, memory_order_release);
    return 0;
}

static int collect_files(struct segment *segment)
{
    int label;
    int file;
    int code = 0;

    pthread_mutex_lock(&segment->files_lock);
    while (!code && !(code = fd_passing_take(segment->fd_socket, &label, &file)) && file >= 0) {
        code = accept_file(segment, label, file);
        descriptor_close(&file);
    }
    pthread_mutex_unlock(&segment->files_lock);
    return code;
}

int segment_attach(struct segment *segment)
{
    if (!segment->start)
        TRY(collect_files(segment));
    if (!segment->start)
        return error_set(LCAL_ERROR_TRANSPORT,
                         "the host's shared memory never arrived; try LCCL_BACKEND=fabric");
    return 0;
}

void segment_close(struct segment *segment)
{
    if (!segment)
        return;
    for (int peer = 0; peer < segment->size; peer++)
        heap_view_close(segment->peers[peer].heap);
    mapping_close(segment->start);
    descriptor_close(&segment->fd_socket);
    pthread_mutex_destroy(&segment->files_lock);
    free(segment);
}

bool segment_lend(struct segment *segment, int peer, const void *start, size_t bytes,
                  uint64_t *offset)
{
    struct local_peer *local_peer = &segment->peers[peer];

    if (!heap_locate(start, bytes, offset))
        return false;
    /* If the file cannot be sent just now, this message is staged and the next tries again. */
    if (!local_peer->has_our_heap &&
        fd_passing_send(local_peer->fd_socket, segment->self, heap_file()) == 0)
        local_peer->has_our_heap = true;
    return local_peer->has_our_heap;
}

int segment_borrow(struct segment *segment, int peer, uint64_t offset, size_t bytes, char **start)
{
    struct local_peer *local_peer = &segment->peers[peer];

    if (!atomic_load_explicit(&local_peer->heap, memory_order_acquire))
        TRY(collect_files(segment));
    if (!local_peer->heap)
        return error_set(LCAL_ERROR_TRANSPORT, "a peer lent memory that it never shared");
    return heap_view_find(local_peer->heap, offset, bytes, start);
}

struct push_record *segment_push_record(const struct segment *segment, int writer, int owner,
                                        int lane)
{
    return (struct push_record *)(segment->start + record_offset(segment, writer, owner, lane));
}

/* A record may belong to another call of this rank, which revokes it when it fails in turn. */
void segment_revoke(const struct segment *segment, char *output, size_t bytes)
{
    const struct push_record *records = segment_push_record(segment, 0, segment->self, 0);
    uint64_t offset;

    if (!heap_locate(output, bytes, &offset))
        return;

    struct page_range exclusive = heap_exclusive_pages(output, bytes);
    for (int index = 0; index < segment->size * segment->lanes; index++) {
        uint64_t pushed_bytes = records[index].bytes;
        uint64_t within = records[index].offset - offset;

        if (!pushed_bytes || within >= bytes)
            continue;

        struct page_range pages =
            page_range_clip(pages_around(output + within, pushed_bytes), exclusive);
        if (page_range_bytes(pages) && heap_detach(pages))
            log_line(LOG_WARN, "a stopped peer may yet write to the output at %p: %s",
                     (void *)output, error_text());
    }
}
