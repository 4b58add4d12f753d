/* Each direction of a link is a ring of cells, one cache line for each message. A tiny payload
 * rides in its cell; a larger one lies in a slot, or in device memory that one side has lent.
 *
 * A slot is cheapest to write for the core that touched it last. So two slots travel: whoever
 * receives one keeps it, and sends in it next. When traffic runs one way the sender soon holds
 * neither, and falls back on two home slots of its own. */
#include "transport/shm/shm_link.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/testing.h"
#include "device_emu/heap.h"

enum { CELLS = 16, CELL_PAYLOAD = 40, TRAVELLERS = 2, SLOTS = TRAVELLERS + 2 * LINK_DEPTH };

/* Where a payload is: in the slot of that number, or one of these. */
enum { IN_CELL = SLOTS, IN_SENDER, IN_RECEIVER };

#define PAGE (4 * KIB)

struct cell {
    _Atomic uint64_t sequence; /* of the message in it, from 1 */
    uint64_t signature;
    uint16_t bytes; /* the low half; the signature vouches for the rest */
    uint8_t where;
    bool offering;     /* the sender lent its output last time, so its offer is worth a look */
    uint32_t released; /* the low half of the sender's own count, which saves a look at it */
    union {
        char payload[CELL_PAYLOAD];
        uint64_t offset; /* in the sender's heap, or in the receiver's output */
    };
};

_Static_assert(sizeof(struct cell) == CACHE_LINE, "flag and payload share one line");

/* The sender writes the cells, the receiver all the rest. */
struct direction {
    struct cell cells[CELLS];
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t released;
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t offer_signature;
    uint64_t offer_offset;
    uint64_t offer_start, offer_end; /* the part of the output that may be pushed to */
};

_Static_assert(2 * sizeof(struct direction) <= PAGE, "the slots start on the second page");

struct window_link {
    struct link link;
    struct direction *out;
    struct direction *in;
    uint64_t posted;
    uint64_t known_released; /* of those posted */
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
    uint64_t lent_until;
    char *offered; /* null if the latest offer lent nothing */
    bool peer_offers;
    struct push_record *push;
    char *slots;
    size_t slot_bytes;
    struct segment *segment;
    int neighbour;
};

static char *slot_at(const struct window_link *link, int slot)
{
    return link->slots + slot * link->slot_bytes;
}

static bool peer_has_released(struct window_link *link, uint64_t sequence)
{
    if (link->known_released < sequence) /* acquires the release in window_release */
        link->known_released = MAX(
            link->known_released, atomic_load_explicit(&link->out->released, memory_order_acquire));
    return link->known_released >= sequence;
}

static int reserve_slot(struct window_link *link, bool answer)
{
    link->answering = answer && link->peeked < TRAVELLERS;
    if (link->answering || link->held_count) {
        link->reserved = link->answering ? link->peeked : link->held[link->held_count - 1];
        return 0;
    }
    int home = link->home_busy_until[1] < link->home_busy_until[0];
    link->reserved = link->first_home + home;
    return peer_has_released(link, link->home_busy_until[home]) ? 0 : LINK_AGAIN;
}

/* False if the receiver has given up. Sequentially consistent: see struct push_record. */
static bool begin_push(struct window_link *link, uint64_t offset, size_t bytes)
{
    atomic_store_explicit(&link->push->offset, offset, memory_order_release);
    link->push->bytes = bytes;
    return !*segment_gave_up(link->segment, link->neighbour);
}

/* Leaves the room empty if the receiver does not lend its output. */
static int reserve_output(struct window_link *link, const struct parcel *parcel, struct room *room)
{
    const struct direction *out = link->out;

    /* Acquires the release in window_offer. The offer stands until this message has arrived. */
    if (atomic_load_explicit(&out->offer_signature, memory_order_acquire) != parcel->signature)
        return parcel->patient ? LINK_AGAIN : 0;
    if ((uint64_t)parcel->landing < out->offer_start ||
        parcel->landing + parcel->bytes > out->offer_end ||
        !begin_push(link, out->offer_offset + parcel->landing, parcel->bytes))
        return 0;
    room->is_output = room->is_cold = true;
    link->reserved = IN_RECEIVER;
    link->offset = parcel->landing;
    return segment_borrow(link->segment, link->neighbour, out->offer_offset + parcel->landing,
                          parcel->bytes, &room->space);
}

static int window_reserve(struct link *base, const struct parcel *parcel, struct room *room)
{
    struct window_link *link = (struct window_link *)base;

    if (link->posted >= CELLS && !peer_has_released(link, link->posted + 1 - CELLS))
        return LINK_AGAIN;
    *room = (struct room){0};
    link->answering = false;
    if (parcel->bytes <= CELL_PAYLOAD) {
        link->reserved = IN_CELL;
        room->space = link->tiny;
        return 0;
    }
    bool can_lend = parcel->loan && segment_lend(link->segment, link->neighbour, parcel->loan,
                                                 parcel->bytes, &link->offset);
    if (parcel->landing != NO_LANDING && (parcel->push || !can_lend) &&
        (parcel->patient || link->peer_offers)) {
        TRY(reserve_output(link, parcel, room));
        if (room->space)
            return 0;
    }
    if (can_lend) {
        link->reserved = IN_SENDER;
        return 0;
    }
    TRY(reserve_slot(link, parcel->answer));
    room->space = slot_at(link, link->reserved);
    room->is_cold = link->reserved >= TRAVELLERS;
    return 0;
}

static void window_post(struct link *base, const struct parcel *parcel)
{
    struct window_link *link = (struct window_link *)base;
    struct cell *cell = &link->out->cells[link->posted++ % CELLS];
    int where = link->reserved;

    for (size_t at = 0; where == IN_CELL && at < parcel->bytes; at += sizeof(uint64_t))
        memcpy(cell->payload + at, link->tiny + at, sizeof(uint64_t));
    if (where > IN_CELL)
        cell->offset = link->offset;
    if (where == IN_RECEIVER) /* releases the payload to segment_revoke */
        atomic_store_explicit(&link->push->bytes, 0, memory_order_release);
    cell->signature = parcel->signature;
    cell->bytes = (uint16_t)parcel->bytes;
    cell->where = (uint8_t)where;
    cell->offering = link->offered != NULL;
    cell->released = (uint32_t)link->released;
    /* Released to the acquire in next_cell. */
    atomic_store_explicit(&cell->sequence, link->posted, memory_order_release);

    if (link->answering) {
        link->answering = false;
    } else if (where < TRAVELLERS) {
        link->held[0] = !where; /* counts only if both were held */
        link->held_count--;
    } else if (where < SLOTS) {
        link->home_busy_until[where - link->first_home] = link->posted;
    } else if (where == IN_SENDER) {
        link->lent_until = link->posted;
        base->unsettled = true;
    }
    link_count_sent(base, parcel->bytes);
}

/* Null until the next message is there. */
static const struct cell *next_cell(const struct window_link *link)
{
    const struct cell *cell = &link->in->cells[link->released % CELLS];

    /* Acquires the release in window_post. */
    return atomic_load_explicit(&cell->sequence, memory_order_acquire) == link->released + 1 ? cell
                                                                                             : NULL;
}

static int window_look(struct link *base, uint64_t *signature)
{
    const struct cell *cell = next_cell((struct window_link *)base);

    if (!cell)
        return LINK_AGAIN;
    *signature = cell->signature;
    return 0;
}

static int window_peek(struct link *base, uint64_t signature, size_t bytes, const char **payload)
{
    struct window_link *link = (struct window_link *)base;
    const struct cell *cell = next_cell(link);

    if (!cell)
        return LINK_AGAIN;
    if (cell->signature != signature || cell->bytes != (uint16_t)bytes)
        return link_refuse(base, cell->signature);

    uint32_t news = cell->released - (uint32_t)link->known_released;
    if (news <= link->posted - link->known_released)
        link->known_released += news;

    link->peeked = cell->where;
    link->peer_offers = cell->offering;
    if (link->peeked == IN_SENDER)
        return segment_borrow(link->segment, link->neighbour, cell->offset, bytes,
                              (char **)payload);
    *payload = link->peeked == IN_CELL       ? cell->payload
               : link->peeked == IN_RECEIVER ? link->offered + cell->offset
                                             : slot_at(link, link->peeked);
    return 0;
}

static int window_release(struct link *base)
{
    struct window_link *link = (struct window_link *)base;

    if (link->peeked == IN_SENDER) {
        /* Orders the reading of the loan before this look; pairs with transport_give_up. */
        atomic_thread_fence(memory_order_acquire);
        if (atomic_load_explicit(segment_gave_up(link->segment, link->neighbour),
                                 memory_order_relaxed))
            return error_set(LCAL_ERROR_ABORTED, "rank %d gave up the call", base->peer);
    }
    if (link->peeked < TRAVELLERS && !link->answering)
        link->held[link->held_count++] = link->peeked;
    link->peeked = IN_CELL;
    /* Released to the acquire in peer_has_released. */
    atomic_store_explicit(&link->in->released, ++link->released, memory_order_release);
    return 0;
}

static void window_offer(struct link *base, uint64_t signature, char *output, size_t bytes)
{
    struct window_link *link = (struct window_link *)base;
    struct direction *in = link->in;
    uint64_t offset = 0;
    struct page_range pages = {0};

    if (segment_lend(link->segment, link->neighbour, output, bytes, &offset))
        pages = heap_exclusive_pages(output, bytes);
    link->offered = page_range_bytes(pages) ? output : NULL;
    in->offer_offset = offset;
    in->offer_start = link->offered ? pages.start - output : 0;
    in->offer_end = link->offered ? MIN((size_t)(pages.end - output), bytes) : 0;
    /* Released to the acquire in reserve_output. */
    atomic_store_explicit(&in->offer_signature, signature, memory_order_release);
}

static int window_settle(struct link *base)
{
    struct window_link *link = (struct window_link *)base;

    base->unsettled = !peer_has_released(link, link->lent_until);
    return base->unsettled ? LINK_AGAIN : 0;
}

static const struct link_calls window_calls = {
    .reserve = window_reserve,
    .post = window_post,
    .look = window_look,
    .peek = window_peek,
    .release = window_release,
    .offer = window_offer,
    .settle = window_settle,
};

/* An odd number of pages, so that slots do not compete for the same cache sets. */
static size_t slot_stride(size_t capacity)
{
    return (divide_up(capacity, PAGE) | 1) * PAGE;
}

size_t window_link_area_bytes(size_t capacity)
{
    return PAGE + SLOTS * slot_stride(capacity);
}

struct link *window_link_open(struct segment *segment, int neighbour, int lane, size_t capacity)
{
    struct window_link *link = malloc(sizeof(*link));
    char *area = segment_area(segment, neighbour, lane);
    int side = segment->self > neighbour;

    if (!link)
        return NULL;
    *link = (struct window_link){
        .link.calls = &window_calls,
        .out = (struct direction *)area + side,
        .in = (struct direction *)area + !side,
        .posted = testing.first_sequence,
        .known_released = testing.first_sequence,
        .released = testing.first_sequence,
        .peeked = IN_CELL,
        .held_count = 1,
        .held = {side},
        .first_home = TRAVELLERS + side * LINK_DEPTH,
        .push = segment_push_record(segment, segment->self, neighbour, lane),
        .slots = area + PAGE,
        .slot_bytes = slot_stride(capacity),
        .segment = segment,
        .neighbour = neighbour,
    };
    return &link->link;
}
