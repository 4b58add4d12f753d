#include "transport/shm/shm_link.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "device_emu/heap.h"

#define PAGE (4 * KIB)
#define TIME_BEFORE_SPARES (100 * MILLISECOND)

_Static_assert(2 * sizeof(struct direction) <= PAGE, "the slots start on the second page");

static char *slot_at(const struct shm_link *link, int slot)
{
    return link->slots + slot * link->slot_bytes;
}

static int reserve_slot(struct shm_link *link, bool answer)
{
    link->answering = answer && link->peeked < TRAVELLERS;
    if (link->answering || link->held_count) {
        link->reserved = link->answering ? link->peeked : link->held[link->held_count - 1];
        return 0;
    }
    int home = link->home_busy_until[1] < link->home_busy_until[0];
    link->reserved = link->first_home + home;
    return reader_has_released(&link->peer, link->home_busy_until[home]) ? 0 : LINK_AGAIN;
}

/* Sends to different peers must not wait for each other, but a peer that is stopped may fill the
 * pool. Then each link goes on through a spare buffer, which until then costs no memory. */
static void reserve_spare(struct shm_link *link, struct send_buffer *buffer)
{
    struct pool *pool = link->pool;
    int64_t now = clock_now();

    pool->full_since = pool->full_since ?: now;
    if (now - pool->full_since < TIME_BEFORE_SPARES)
        return;
    buffer->blocker = reader_has_released(&link->peer, link->spare_busy_until) ? NULL : &link->link;
    link->offset = 2 * pool->half_bytes + link->local_peer * pool->spare_bytes;
    link->reserved = IN_SPARE;
}

static int reserve_in_pool(struct shm_link *link, size_t bytes, struct send_buffer *buffer)
{
    link->reserved = IN_POOL;
    buffer->blocker = pool_reserve(link->pool, bytes, &link->offset);
    if (!buffer->blocker)
        link->pool->full_since = 0;
    else if (link->pool->spare_bytes)
        reserve_spare(link, buffer);
    buffer->space = link->own_pool + link->offset;
    buffer->is_cold = true;
    return buffer->blocker ? LINK_AGAIN : 0;
}

/* False if the receiver has given up. Sequentially consistent: see struct push_record. */
static bool begin_push(struct shm_link *link, uint64_t offset, size_t bytes)
{
    atomic_store_explicit(&link->push->offset, offset, memory_order_release);
    link->push->bytes = bytes;
    return !*segment_gave_up(link->segment, link->local_peer);
}

/* Leaves the buffer empty if the receiver does not expose its output. */
static int reserve_output(struct shm_link *link, const struct send_descriptor *desc,
                          struct send_buffer *buffer)
{
    const struct direction *out = link->out;

    /* Acquires the release in shm_expose. What it says stands until this message has arrived. */
    if (atomic_load_explicit(&out->exposed_signature, memory_order_acquire) != desc->signature)
        return desc->push == PUSH_OR_WAIT ? LINK_AGAIN : 0;
    if ((uint64_t)desc->remote_offset < out->exposed_start ||
        desc->remote_offset + desc->bytes > out->exposed_end ||
        !begin_push(link, out->exposed_offset + desc->remote_offset, desc->bytes))
        return 0;
    buffer->is_output = buffer->is_cold = true;
    link->reserved = IN_RECEIVER;
    link->offset = desc->remote_offset;
    return segment_borrow(link->segment, link->local_peer,
                          out->exposed_offset + desc->remote_offset, desc->bytes, &buffer->space);
}

static int shm_reserve(struct link *base, const struct send_descriptor *desc,
                       struct send_buffer *buffer)
{
    struct shm_link *link = (struct shm_link *)base;

    *buffer = (struct send_buffer){0};
    if (!shm_has_room(link))
        return LINK_AGAIN;
    link->answering = false;
    if (desc->bytes <= CELL_PAYLOAD) {
        link->reserved = IN_CELL;
        buffer->space = link->tiny;
        return 0;
    }
    bool can_lend =
        desc->zero_copy_source && segment_lend(link->segment, link->local_peer,
                                               desc->zero_copy_source, desc->bytes, &link->offset);
    if (desc->remote_offset != NO_REMOTE_OFFSET && (desc->push != PUSH_UNLESS_LENT || !can_lend) &&
        (desc->push == PUSH_OR_WAIT || link->peer_exposes)) {
        TRY(reserve_output(link, desc, buffer));
        if (buffer->space)
            return 0;
    }
    if (can_lend) {
        link->reserved = IN_SENDER;
        return 0;
    }
    if (link->pool)
        return reserve_in_pool(link, desc->bytes, buffer);
    TRY(reserve_slot(link, desc->answer));
    buffer->space = slot_at(link, link->reserved);
    buffer->is_cold = link->reserved >= TRAVELLERS;
    return 0;
}

static void shm_post(struct link *base, const struct send_descriptor *desc)
{
    struct shm_link *link = (struct shm_link *)base;
    struct cell *cell = shm_free_cell(link);
    int where = link->reserved;

    if (where == IN_CELL) {
        shm_send_tiny(link, desc->signature, link->tiny, desc->bytes);
        return;
    }
    if (where == IN_RECEIVER) /* releases the payload to segment_revoke */
        atomic_store_explicit(&link->push->bytes, 0, memory_order_release);
    cell->offset = link->offset;
    shm_publish(link, cell, desc->signature, desc->bytes, where);

    if (link->answering) {
        link->answering = false;
    } else if (where < TRAVELLERS) {
        link->held[0] = !where; /* counts only if both were held */
        link->held_count--;
    } else if (where < SLOTS) {
        link->home_busy_until[where - link->first_home] = link->posted;
    } else if (where == IN_POOL) {
        pool_post(link->pool, link->offset, desc->bytes, &link->peer, link->posted);
    } else if (where == IN_SPARE) {
        link->spare_busy_until = link->posted;
    } else if (where == IN_SENDER) {
        link->lent_until = link->posted;
        base->needs_flush = true;
    }
}

static int shm_probe(struct link *base, uint64_t *signature)
{
    const struct shm_link *link = (struct shm_link *)base;
    const struct cell *cell = shm_next_cell(link);

    if (!shm_has_come(link, cell))
        return LINK_AGAIN;
    *signature = cell->signature;
    return 0;
}

static int shm_peek(struct link *base, uint64_t signature, size_t bytes, const char **payload)
{
    struct shm_link *link = (struct shm_link *)base;
    const struct cell *cell = shm_next_cell(link);

    if (!shm_has_come(link, cell))
        return LINK_AGAIN;
    TRY(shm_accept(link, cell, signature, bytes));
    link->peeked = cell->where;
    if (link->peeked == IN_SENDER)
        return segment_borrow(link->segment, link->local_peer, cell->offset, bytes,
                              (char **)payload);
    *payload = link->peeked == IN_CELL ? cell->payload
               : link->peeked == IN_POOL || link->peeked == IN_SPARE
                   ? link->peer_pool + cell->offset
               : link->peeked == IN_RECEIVER ? link->exposed + cell->offset
                                             : slot_at(link, link->peeked);
    return 0;
}

static int shm_release(struct link *base)
{
    struct shm_link *link = (struct shm_link *)base;

    if (link->peeked == IN_SENDER) {
        /* Orders the reading of what was lent before this load; pairs with transport_give_up. */
        atomic_thread_fence(memory_order_acquire);
        if (atomic_load_explicit(segment_gave_up(link->segment, link->local_peer),
                                 memory_order_relaxed))
            return error_set(LCAL_ERROR_ABORTED, "rank %d gave up the call", base->peer);
    }
    if (link->peeked < TRAVELLERS && !link->answering)
        link->held[link->held_count++] = link->peeked;
    link->peeked = IN_CELL;
    shm_release_cell(link);
    return 0;
}

static void shm_expose(struct link *base, uint64_t signature, char *output, size_t bytes)
{
    struct shm_link *link = (struct shm_link *)base;
    struct direction *in = link->in;
    uint64_t offset = 0;
    struct page_range pages = {0};

    if (segment_lend(link->segment, link->local_peer, output, bytes, &offset))
        pages = heap_exclusive_pages(output, bytes);
    link->exposed = page_range_bytes(pages) ? output : NULL;
    in->exposed_offset = offset;
    in->exposed_start = link->exposed ? pages.start - output : 0;
    in->exposed_end = link->exposed ? MIN((size_t)(pages.end - output), bytes) : 0;
    /* Released to the acquire in reserve_output. */
    atomic_store_explicit(&in->exposed_signature, signature, memory_order_release);
    doorbell_ring(link->doorbell);
}

static int shm_flush(struct link *base)
{
    struct shm_link *link = (struct shm_link *)base;

    base->needs_flush = !reader_has_released(&link->peer, link->lent_until);
    return base->needs_flush ? LINK_AGAIN : 0;
}

static int shm_probe_posted(struct link *base, uint64_t *signature)
{
    struct shm_link *link = (struct shm_link *)base;

    *signature = link->out->cells[(link->posted - 1) % CELLS].signature;
    return reader_has_released(&link->peer, link->posted) ? LINK_AGAIN : 0;
}

static const struct link_calls shm_calls = {
    .reserve = shm_reserve,
    .post = shm_post,
    .probe = shm_probe,
    .peek = shm_peek,
    .release = shm_release,
    .expose = shm_expose,
    .flush = shm_flush,
    .probe_posted = shm_probe_posted,
};

/* An odd number of pages, so that slots do not compete for the same cache sets. */
static size_t slot_stride(size_t slot_bytes)
{
    return (divide_up(slot_bytes, PAGE) | 1) * PAGE;
}

size_t shm_link_area_bytes(size_t slot_bytes)
{
    return PAGE + SLOTS * slot_stride(slot_bytes);
}

struct link *shm_link_open(struct segment *segment, int local_peer, int lane, size_t slot_bytes,
                           struct pool *pool)
{
    struct shm_link *link = malloc(sizeof(*link));
    char *area = segment_area(segment, local_peer, lane);
    int side = segment->shape.self > local_peer;

    if (!link)
        return NULL;
    *link = (struct shm_link){
        .link.calls = &shm_calls,
        .link.peer_has_left = segment_gave_up(segment, local_peer),
        .out = (struct direction *)area + side,
        .in = (struct direction *)area + !side,
        .doorbell =
            &segment_doorbells(segment, local_peer)[lane_traffic(lane, segment->shape.lanes)],
        .peer = {&link->link, &((struct direction *)area)[side].released},
        .peeked = IN_CELL,
        .held_count = 1,
        .held = {side},
        .first_home = TRAVELLERS + side * LINK_DEPTH,
        .push = segment_push_record(segment, segment->shape.self, local_peer, lane),
        .pool = pool,
        .own_pool = segment_pool(segment, segment->shape.self, lane),
        .peer_pool = segment_pool(segment, local_peer, lane),
        .slots = area + PAGE,
        .slot_bytes = slot_stride(slot_bytes),
        .segment = segment,
        .local_peer = local_peer,
    };
    return &link->link;
}
