#include <stdlib.h>
#include <string.h>

#include "transport/fabric/protocol.h"

static int cost_of(const struct fabric *fabric, size_t bytes)
{
    return MAX(MIN_COST, (int)divide_up(bytes * FULL_COST, fabric->job.capacity));
}

/* ---- Sending ---- */

static void control_sent(struct transfer *transfer)
{
    struct fabric_link *link = transfer->owner;

    if (transfer->failed) /* the peer has left, and needs no more control messages */
        peer_of(link)->state = PEER_CLOSED;
    endpoint_recycle(link->fabric->endpoint, transfer);
}

/* A failed transfer mostly means a dead peer, which the control plane can name better. So the
 * link just falls silent, and the failure is kept in case no other explanation comes. */
void fabric_link_fall_silent(struct fabric_link *link, const struct transfer *transfer)
{
    fabric_note_break(link->fabric, link->link.peer,
                      transfer->failed ? endpoint_transfer_error(link->fabric->endpoint)
                                       : "a message was cut short");
}

static void data_sent(struct transfer *transfer)
{
    struct fabric_link *link = transfer->owner;

    if (transfer->failed)
        fabric_link_fall_silent(link, transfer);
    else
        link->sends_under_way--;
    fabric_link_announce(link);
    endpoint_recycle(link->fabric->endpoint, transfer);
}

static void send_transfer(struct fabric_link *link, struct transfer *transfer, const void *data,
                          size_t bytes, uint64_t tag)
{
    transfer->owner = link;
    transfer->data = (char *)data;
    transfer->bytes = bytes;
    transfer->tag = tag;
    if (!link->fabric->is_shut)
        endpoint_send(link->fabric->endpoint, link->fabric->endpoint_ranks[link->link.peer],
                      transfer);
}

/* Completes the header, and sends it with the `following` bytes of the transfer's storage. */
static void send_header(struct fabric_link *link, struct transfer *transfer, struct header header,
                        size_t following)
{
    header.token = link->fabric->job.token;
    header.source = link->fabric->job.rank;
    header.lane = link->lane;
    header.returned = link->returned_and_told = link->returned;
    header.arrived = peer_of(link)->arrived_and_told = peer_of(link)->arrived;
    *header_of(transfer) = header;
    transfer->done = header.kind == KIND_DATA ? data_sent : control_sent;
    send_transfer(link, transfer, header_of(transfer), sizeof(header) + following, UNTAGGED);
}

void fabric_link_send_short(struct fabric_link *link, struct header header, const char *payload)
{
    struct transfer *transfer = fabric_take(link->fabric, header.bytes);

    if (transfer && header.bytes)
        memcpy(transfer->storage + PAYLOAD_OFFSET, payload, header.bytes);
    if (transfer)
        send_header(link, transfer, header, header.bytes);
}

void fabric_link_send_control(struct fabric_link *link, struct header header)
{
    fabric_link_send_short(link, header, "");
}

static int reserve_locked(struct fabric_link *link, const struct send_descriptor *desc,
                          struct send_buffer *buffer)
{
    struct endpoint *endpoint = link->fabric->endpoint;
    bool zero_copy = desc->zero_copy_source && desc->bytes > link->fabric->short_payload &&
                     !link->fabric->mux->is_shared;

    if (link->spent + cost_of(link->fabric, desc->bytes) > link->refunded + CREDITS)
        return LINK_AGAIN;
    if (link->reserved)
        endpoint_recycle(endpoint, link->reserved);
    link->reserved = fabric_take(link->fabric, zero_copy ? 0 : desc->bytes);
    if (!link->reserved)
        return endpoint_failure(endpoint);
    link->reserved->data =
        zero_copy ? (char *)desc->zero_copy_source : link->reserved->storage + PAYLOAD_OFFSET;
    *buffer = (struct send_buffer){.space = zero_copy ? NULL : link->reserved->data};
    return 0;
}

static int fabric_reserve(struct link *base, const struct send_descriptor *desc,
                          struct send_buffer *buffer)
{
    struct fabric_link *link = (struct fabric_link *)base;

    pthread_mutex_lock(link->fabric->lock);
    int status = reserve_locked(link, desc, buffer);
    pthread_mutex_unlock(link->fabric->lock);
    return status;
}

void fabric_link_on_cts(struct fabric_link *link, uint64_t sequence)
{
    struct transfer *payload = link->awaiting_cts[sequence % MAX_UNRELEASED];

    link->awaiting_cts[sequence % MAX_UNRELEASED] = NULL;
    if (!payload)
        return;
    payload->is_awaited =
        payload->bytes > endpoint_limits(link->fabric->endpoint)->unexpected_bytes;
    send_transfer(link, payload, payload->data, payload->bytes, payload->tag);
}

static void send_long(struct fabric_link *link, struct transfer *payload, struct header header)
{
    struct endpoint *endpoint = link->fabric->endpoint;
    struct transfer *first = fabric_take(link->fabric, 0);

    if (!first) /* the endpoint has failed, and the link is never flushed */
        return;
    link->sends_under_way++;
    payload->tag = header.tag =
        endpoint_new_tag(endpoint, link->fabric->endpoint_ranks[link->link.peer]);
    send_header(link, first, header, 0);
    payload->done = data_sent;
    payload->bytes = header.bytes;
    link->awaiting_cts[header.sequence % MAX_UNRELEASED] = payload;
    if (header.bytes <= endpoint_limits(endpoint)->unexpected_bytes)
        fabric_link_on_cts(link, header.sequence);
}

static void fabric_post(struct link *base, const struct send_descriptor *desc)
{
    struct fabric_link *link = (struct fabric_link *)base;
    struct fabric *fabric = link->fabric;
    struct transfer *payload = link->reserved;
    struct header header = {.kind = KIND_DATA,
                            .sequence = link->posted++,
                            .signature = desc->signature,
                            .remote_offset = desc->remote_offset,
                            .bytes = desc->bytes};

    pthread_mutex_lock(fabric->lock);
    link->reserved = NULL;
    peer_of(link)->posted++;
    peer_of(link)->said_goodbye = false;
    link->spent += cost_of(fabric, desc->bytes);
    link->sends_under_way++;
    if (desc->bytes <= fabric->short_payload)
        send_header(link, payload, header, desc->bytes);
    else
        send_long(link, payload, header);
    base->needs_flush = link->sends_under_way > 0;
    pthread_mutex_unlock(fabric->lock);
    link_count_sent(base, desc->bytes);
}

/* A peer that has everything may leave before the provider reports the sends as done. */
static int fabric_link_flush(struct link *base)
{
    struct fabric_link *link = (struct fabric_link *)base;

    pthread_mutex_lock(link->fabric->lock);
    base->needs_flush = link->sends_under_way > 0 && peer_of(link)->acked < peer_of(link)->posted;
    pthread_mutex_unlock(link->fabric->lock);
    return base->needs_flush ? LINK_AGAIN : 0;
}

/* ---- Receiving ---- */

static void payload_received(struct transfer *transfer)
{
    struct arrival *arrival = transfer->detail;

    if (transfer->failed || transfer->moved != arrival->bytes) {
        fabric_link_fall_silent(transfer->owner, transfer);
        return;
    }
    arrival->transfer = transfer;
    fabric_count_arrival(transfer->owner);
    fabric_link_announce(transfer->owner);
}

static void receive_payload(struct fabric_link *link, const struct header *header,
                            struct arrival *arrival)
{
    bool direct = link->exposed && header->signature == link->exposed_signature &&
                  header->remote_offset >= 0 &&
                  (size_t)header->remote_offset + header->bytes <= link->exposed_bytes;
    struct transfer *transfer = fabric_take(link->fabric, direct ? 0 : header->bytes);

    if (!transfer)
        return;
    transfer->done = payload_received;
    transfer->owner = link;
    transfer->detail = arrival;
    transfer->data =
        direct ? link->exposed + header->remote_offset : transfer->storage + PAYLOAD_OFFSET;
    transfer->bytes = header->bytes;
    transfer->tag = header->tag;
    arrival->payload = transfer->data;
    endpoint_receive(link->fabric->endpoint, transfer);
    if (header->bytes > endpoint_limits(link->fabric->endpoint)->unexpected_bytes)
        fabric_link_send_control(
            link,
            (struct header){.kind = KIND_CTS,
                            .sequence = header->sequence,
                            .tag = header->tag,
                            .signature = link->fabric->endpoint_ranks[link->fabric->job.rank]});
}

/* Messages may finish out of order, so each goes to the place that its number gives it. */
void fabric_link_on_data(struct fabric_link *link, struct transfer *transfer)
{
    const struct header *header = header_of(transfer);
    struct arrival *arrival = &link->arrivals[header->sequence % MAX_UNRELEASED];

    arrival->signature = header->signature;
    arrival->bytes = header->bytes;
    if (header->bytes <= link->fabric->short_payload) {
        arrival->payload = transfer->storage + PAYLOAD_OFFSET;
        arrival->transfer = transfer;
        fabric_count_arrival(link);
    } else {
        receive_payload(link, header, arrival);
        endpoint_recycle(link->fabric->endpoint, transfer);
    }
}

static struct arrival next_arrival(struct link *base)
{
    struct fabric_link *link = (struct fabric_link *)base;

    pthread_mutex_lock(link->fabric->lock);
    struct arrival arrival = link->arrivals[link->released % MAX_UNRELEASED];
    pthread_mutex_unlock(link->fabric->lock);
    return arrival;
}

static int fabric_probe(struct link *base, uint64_t *signature)
{
    struct arrival arrival = next_arrival(base);

    *signature = arrival.signature;
    return arrival.transfer ? 0 : LINK_AGAIN;
}

static int fabric_peek(struct link *base, uint64_t signature, size_t bytes, const char **payload)
{
    struct arrival arrival = next_arrival(base);

    if (!arrival.transfer)
        return LINK_AGAIN;
    if (arrival.signature != signature || arrival.bytes != bytes)
        return link_refuse(base, arrival.signature);
    *payload = arrival.payload;
    return 0;
}

static int fabric_release(struct link *base)
{
    struct fabric_link *link = (struct fabric_link *)base;

    pthread_mutex_lock(link->fabric->lock);
    struct arrival *arrival = &link->arrivals[link->released++ % MAX_UNRELEASED];
    endpoint_recycle(link->fabric->endpoint, arrival->transfer);
    arrival->transfer = NULL;
    link->returned += cost_of(link->fabric, arrival->bytes);
    /* Credits mostly ride on replies, but may never be so late that the link loses its depth. */
    if (link->returned - link->returned_and_told > CREDITS - LINK_DEPTH * FULL_COST)
        fabric_link_send_control(link, (struct header){.kind = KIND_CREDITS});
    pthread_mutex_unlock(link->fabric->lock);
    return 0;
}

static void fabric_expose(struct link *base, uint64_t signature, char *output, size_t bytes)
{
    struct fabric_link *link = (struct fabric_link *)base;

    pthread_mutex_lock(link->fabric->lock);
    link->exposed_signature = signature;
    link->exposed = link->fabric->mux->is_shared ? NULL : output;
    link->exposed_bytes = bytes;
    pthread_mutex_unlock(link->fabric->lock);
}

static const struct link_calls fabric_calls = {
    .reserve = fabric_reserve,
    .post = fabric_post,
    .probe = fabric_probe,
    .peek = fabric_peek,
    .release = fabric_release,
    .expose = fabric_expose,
    .flush = fabric_link_flush,
};

struct fabric_link *fabric_link_find(struct fabric *fabric, int peer, int lane)
{
    struct fabric_link **link = &fabric->links[peer * fabric->job.lanes + lane];

    if (!*link && (*link = malloc(sizeof(**link))))
        **link = (struct fabric_link){
            .link = {.calls = &fabric_calls,
                     .peer = peer,
                     .peer_has_left = &fabric->peers[peer].has_left},
            .fabric = fabric,
            .lane = lane,
        };
    return *link;
}
