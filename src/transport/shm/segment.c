#include "transport/shm/segment.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "device_emu/heap.h"
#include "device_emu/mapping.h"

#define ALIGNMENT (64 * KIB) /* the largest page size */

/* Buffers that lie a large power of two apart evict each other from the first-level cache. */
#define WINDOW_SKEW (37 * ALIGNMENT)
#define POOL_SKEW (9 * KIB / 2)

enum { PREFETCHED_BYTES = 2 * CACHE_LINE };

static size_t record_offset(const struct segment *segment, int writer, int owner, int lane)
{
    size_t pair = (size_t)owner * segment->shape.size + writer;

    return round_up((size_t)segment->shape.size * CACHE_LINE, PREFETCHED_BYTES) +
           (pair * segment->shape.lanes + lane) * sizeof(struct push_record);
}

static size_t area_offset(const struct segment *segment, int low, int high, int lane)
{
    size_t pair = (size_t)high * (high - 1) / 2 + low;

    return round_up(record_offset(segment, 0, segment->shape.size, 0), ALIGNMENT) +
           (pair * segment->shape.lanes + lane) * segment->shape.area_bytes;
}

static size_t pool_offset(const struct segment *segment, int rank, int lane)
{
    return round_up(area_offset(segment, 0, segment->shape.size, 0), ALIGNMENT) +
           ((size_t)rank * segment->shape.lanes + lane) * segment->shape.pool_bytes +
           rank * (segment->shape.spare_bytes + POOL_SKEW);
}

static size_t window_offset(const struct segment *segment, int rank)
{
    return round_up(pool_offset(segment, segment->shape.size, 0), ALIGNMENT) +
           rank * (round_up(segment->shape.window_bytes, ALIGNMENT) + WINDOW_SKEW);
}

char *segment_area(const struct segment *segment, int peer, int lane)
{
    return segment->start + area_offset(segment, MIN(segment->shape.self, peer),
                                        MAX(segment->shape.self, peer), lane);
}

char *segment_pool(const struct segment *segment, int rank, int lane)
{
    return segment->start + pool_offset(segment, rank, lane);
}

char *segment_window(const struct segment *segment, int rank)
{
    return segment->start + window_offset(segment, rank);
}

int segment_open(const struct segment_shape *shape, uint64_t token, struct local_peers *local_peers,
                 struct segment **result)
{
    struct segment *segment = malloc(sizeof(*segment) + shape->size * sizeof(int));

    *result = segment;
    if (!segment)
        return error_no_memory("the host's ranks");
    *segment = (struct segment){*shape, token, NULL, local_peers};
    local_peers_hold(local_peers);
    return 0;
}

int segment_deliver(struct segment *segment)
{
    size_t bytes = window_offset(segment, segment->shape.size);
    int file;

    if (segment->shape.self != 0)
        return 0;
    TRY(mapping_create_file("lccl-windows", bytes, &file));
    int code = mapping_open(file, bytes, &segment->start);
    for (int peer = 1; peer < segment->shape.size && !code; peer++)
        code = local_peers_send_segment(segment->local_peers, segment->peer_of[peer],
                                        segment->token, file);
    descriptor_close(&file);
    return code;
}

int segment_attach(struct segment *segment)
{
    int file;

    if (segment->start)
        return 0;
    TRY(local_peers_take_segment(segment->local_peers, segment->token, &file));
    int code = mapping_open(file, window_offset(segment, segment->shape.size), &segment->start);
    descriptor_close(&file);
    return code;
}

void segment_close(struct segment *segment)
{
    if (!segment)
        return;
    mapping_close(segment->start);
    local_peers_release(segment->local_peers);
    free(segment);
}

struct push_record *segment_push_record(const struct segment *segment, int writer, int owner,
                                        int lane)
{
    return (struct push_record *)(segment->start + record_offset(segment, writer, owner, lane));
}

/* A record may belong to another call of this rank, which revokes it when it fails in turn. */
void segment_revoke(const struct segment *segment, char *output, size_t bytes)
{
    const struct push_record *records = segment_push_record(segment, 0, segment->shape.self, 0);
    uint64_t offset;

    if (!heap_locate(output, bytes, &offset))
        return;

    struct page_range exclusive = heap_exclusive_pages(output, bytes);
    for (int index = 0; index < segment->shape.size * segment->shape.lanes; index++) {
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
