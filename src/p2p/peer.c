/* The protocol of p2p.h, as spoken with one peer. */
#include "p2p/peer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/inline.h"
#include "base/log.h"

#define MAX_EAGER_BYTES (32 * KIB)

enum { HEADERS_A_TURN = 32, RECEIVES = false, SENDS = true };

/* ---- Requests ---- */

static void note_move(struct p2p *p2p, const struct p2p_request *request)
{
    request->group->has_moved = true;
    p2p->moves++;
}

static void finish(struct p2p *p2p, struct p2p_request *request)
{
    request->is_done = true;
    note_move(p2p, request);
}

static void activate(struct p2p *p2p, struct p2p_peer *peer)
{
    if (!peer->is_active)
        list_append(&p2p->active, &peer->active);
    peer->is_active = true;
}

bool peer_is_idle(const struct p2p_peer *peer)
{
    return !peer->listeners && list_is_empty(&peer->outgoing) && list_is_empty(&peer->flushing) &&
           list_is_empty(&peer->long_messages[SENDS].requests) &&
           list_is_empty(&peer->long_messages[RECEIVES].requests);
}

static struct p2p_request *first_of(const struct list *list)
{
    return list_is_empty(list) ? NULL : ITEM_OF(list->next, struct p2p_request, queued.place);
}

static int post(struct link *link, union p2p_header header, const void *payload)
{
    struct send_descriptor desc = {header.signature, header.bytes,
                                   .remote_offset = NO_REMOTE_OFFSET};
    struct send_buffer buffer;

    TRY(link->calls->reserve(link, &desc, &buffer));
    fold_copy(buffer.space, payload, desc.bytes, false);
    link->calls->post(link, &desc);
    return 0;
}

static int post_number(struct link *link, union p2p_header header, uint64_t number)
{
    header.bytes = sizeof(number);
    return post(link, header, &number);
}

/* ---- Credit ---- */

/* What the receiver's copy of an eager message can take, with the allocator's and queues' share. */
static size_t credit_for(size_t bytes)
{
    return bytes + sizeof(struct message) + 5 * sizeof(struct list);
}

/* If the link is full, the next message is another chance. */
static int give_credit_back(const struct p2p *p2p, struct p2p_peer *peer, size_t bytes)
{
    peer->credit_owed += credit_for(bytes);
    if (!peer->link || peer->credit_owed < p2p->eager_credit / 4 || *peer->link->peer_has_left)
        return 0;

    int status = post_number(peer->link, (union p2p_header){.kind = CREDIT}, peer->credit_owed);
    if (!status)
        peer->credit_owed = 0;
    return MIN(status, 0);
}

/* ---- Reading headers ---- */

static void hear_cts(struct p2p *p2p, struct p2p_peer *peer, uint64_t number)
{
    struct p2p_request *send =
        request_of(queues_first(&p2p->long_sends, queue_key(peer->rank, number)));

    if (!send)
        return;
    queues_remove(&p2p->long_sends, &send->queued);
    list_append(&peer->long_messages[SENDS].requests, &send->queued.place);
    peer->listeners--;
    note_move(p2p, send);
}

/* Returns LINK_AGAIN if there is none. */
static int read_header(struct p2p *p2p, struct p2p_peer *peer)
{
    struct link *link = peer->link;
    struct envelope envelope = {peer->rank};
    union p2p_header *header = &envelope.header;
    const char *payload;

    TRY(link ? link->calls->probe(link, &header->signature) : LINK_AGAIN);
    TRY(link->calls->peek(link, header->signature, header->bytes, &payload));
    if (!type_size(header->type) || (header->kind != EAGER && header->bytes != sizeof(int64_t)))
        return error_set(LCAL_ERROR_TRANSPORT, "a message from rank %d is damaged", peer->rank);
    if (header->kind == EAGER)
        envelope.count = header->bytes / type_size(header->type);
    else
        memcpy(&envelope.count, payload, sizeof(envelope.count));
    if (header->kind == RTS)
        envelope.number = ++peer->long_messages[RECEIVES].announced;

    if (header->kind == CTS)
        hear_cts(p2p, peer, envelope.count);
    else if (header->kind == CREDIT)
        peer->credit_used -= envelope.count;
    else
        TRY(matching_deliver(p2p, &envelope, payload));
    return link->calls->release(link);
}

int peer_drain(struct p2p *p2p, struct p2p_peer *peer)
{
    int status = 0;

    for (int i = 0; i < HEADERS_A_TURN && !status; i++)
        status = read_header(p2p, peer);
    return MIN(status, 0);
}

/* No more than requests wait for: what follows may find its receive ready, and so save a copy. */
int peer_read_wanted(struct p2p *p2p, struct p2p_peer *peer)
{
    int status = 0;

    for (int i = 0; i < HEADERS_A_TURN && !status && (peer->listeners || p2p->wildcards); i++)
        status = read_header(p2p, peer);
    return MIN(status, 0);
}

/* ---- Long messages ---- */

/* The receiver begins before it sends the CTS, so that its buffer is exposed in time. */
OUTLINE int start_flow(struct p2p *p2p, struct p2p_peer *peer, const struct p2p_request *request)
{
    const struct p2p_call *call = &request->call;
    struct long_messages *messages = &peer->long_messages[call->sends];
    bool goes_up = (peer->rank < p2p->transport->rank) == call->sends;

    TRY(flow_begin(&messages->flow, call->buffer, p2p_bytes(call), 2 * request->number + goes_up));

    int status =
        call->sends ? 0 : post_number(peer->link, (union p2p_header){.kind = CTS}, request->number);
    messages->is_flowing = !status;
    return status == LINK_AGAIN ? peer_drain(p2p, peer) : status;
}

static int advance_flow(struct p2p *p2p, struct p2p_peer *peer, struct long_messages *messages)
{
    struct p2p_request *request = first_of(&messages->requests);

    if (!request)
        return 0;
    if (!messages->is_flowing)
        TRY(start_flow(p2p, peer, request));

    int progress = messages->is_flowing ? engine_advance(&messages->flow.engine) : PROGRESS_STUCK;
    if (progress == PROGRESS_MOVED)
        note_move(p2p, request);
    if (progress == PROGRESS_DONE) {
        messages->is_flowing = false;
        list_remove(&request->queued.place);
        finish(p2p, request);
    }
    return MIN(progress, 0);
}

/* ---- Sending ---- */

void peer_add_send(struct p2p *p2p, struct p2p_request *send)
{
    struct p2p_peer *peer = p2p->peers[send->call.peer];

    list_append(&peer->outgoing, &send->queued.place);
    activate(p2p, peer);
}

static int send_to_self(struct p2p *p2p, struct p2p_request *send)
{
    const struct p2p_call *call = &send->call;
    struct envelope envelope = {call->peer, {{.tag = call->tag, .type = call->type}}, call->count};

    list_remove(&send->queued.place);
    TRY(matching_deliver(p2p, &envelope, call->buffer));
    finish(p2p, send);
    return 0;
}

/* Returns LINK_AGAIN if the link is full. A send to a peer that has left goes the long way, so it
 * waits, and fails as any wait for that peer does. */
static int send_header(struct p2p *p2p, struct p2p_peer *peer, struct p2p_request *send)
{
    union p2p_header header = {{.tag = send->call.tag, .type = send->call.type}};
    size_t bytes = p2p_bytes(&send->call);
    bool is_short =
        bytes <= MIN(MAX_EAGER_BYTES, peer->link->max_bytes) && !*peer->link->peer_has_left;

    if (is_short && peer->credit_used + credit_for(bytes) > p2p->eager_credit)
        TRY(peer_drain(p2p, peer));
    if (is_short && peer->credit_used + credit_for(bytes) <= p2p->eager_credit) {
        header.bytes = bytes;
        TRY(post(peer->link, header, send->call.buffer));
        peer->credit_used += credit_for(bytes);
        list_remove(&send->queued.place);
        list_append(&peer->flushing, &send->queued.place);
    } else {
        header.kind = RTS;
        TRY(post_number(peer->link, header, send->call.count));
        send->number = ++peer->long_messages[SENDS].announced;
        list_remove(&send->queued.place);
        queues_append(&p2p->long_sends, &send->queued, queue_key(peer->rank, send->number));
        peer->listeners++;
    }
    note_move(p2p, send);
    return 0;
}

int peer_send(struct p2p *p2p, struct p2p_peer *peer)
{
    struct link *link = peer->link;
    struct p2p_request *send;
    int status = 0;

    while (!status && (send = first_of(&peer->outgoing)))
        status = link ? send_header(p2p, peer, send) : send_to_self(p2p, send);
    /* The peer may be waiting for room on the link too, and reading nothing meanwhile. */
    TRY(status == LINK_AGAIN ? peer_drain(p2p, peer) : status);
    while ((send = first_of(&peer->flushing)) && link &&
           (!link->needs_flush || link->calls->flush(link) == 0)) {
        list_remove(&send->queued.place);
        finish(p2p, send);
    }
    return 0;
}

/* ---- Receiving ---- */

void peer_count_receive(struct p2p *p2p, int rank, int change)
{
    if (rank == ANY_PEER) {
        p2p->wildcards += change;
    } else {
        p2p->peers[rank]->listeners += change;
        activate(p2p, p2p->peers[rank]);
    }
}

int peer_add_receive(struct p2p *p2p, struct p2p_request *receive, const struct envelope *envelope,
                     const char *payload)
{
    struct p2p_peer *peer = p2p->peers[envelope->peer];
    struct p2p_call *call = &receive->call;

    if (envelope->count != call->count || envelope->header.type != call->type)
        return error_set(LCAL_ERROR_MISMATCH,
                         "Recv: rank %d sent count %" PRId64 ", %s with tag %d, but rank %d "
                         "expected count %" PRId64 ", %s; make them agree",
                         peer->rank, envelope->count, type_name(envelope->header.type), call->tag,
                         p2p->transport->rank, call->count, type_name(call->type));
    call->peer = peer->rank;
    if (call->sender)
        *call->sender = peer->rank;
    if (envelope->header.kind == EAGER) {
        fold_copy(call->buffer, payload, p2p_bytes(call), false);
        finish(p2p, receive);
        return give_credit_back(p2p, peer, p2p_bytes(call));
    }
    receive->number = envelope->number;
    list_append(&peer->long_messages[RECEIVES].requests, &receive->queued.place);
    activate(p2p, peer);
    note_move(p2p, receive);
    return 0;
}

int peer_advance(struct p2p *p2p, struct p2p_peer *peer)
{
    TRY(peer_read_wanted(p2p, peer));
    TRY(advance_flow(p2p, peer, &peer->long_messages[SENDS]));
    return advance_flow(p2p, peer, &peer->long_messages[RECEIVES]);
}

/* ---- Life ---- */

int peer_open(struct p2p *p2p, int rank)
{
    struct transport *transport = p2p->transport;
    struct link *headers = NULL;
    struct link *payloads = NULL;

    if (rank != transport->rank) {
        TRY(transport_link(transport, rank, transport->shape.lanes + HEADER_LANE, &headers));
        TRY(transport_link(transport, rank, transport->shape.lanes + PAYLOAD_LANE, &payloads));
    }

    struct p2p_peer *peer = calloc(1, sizeof(*peer));
    if (!peer)
        return error_no_memory("sends and receives");
    peer->rank = rank;
    peer->link = headers;
    list_init(&peer->outgoing);
    list_init(&peer->flushing);
    for (int sends = RECEIVES; sends <= SENDS; sends++) {
        list_init(&peer->long_messages[sends].requests);
        flow_open(&peer->long_messages[sends].flow, &p2p->plans, sends, transport, payloads);
    }
    p2p->peers[rank] = peer;
    return 0;
}

/* A rank says that it has left before it drains its links for the last time, and this runs after we
 * have said so too. So of a send that crossed its departure, one of the two sees enough to warn. */
void peer_log_stranded(const struct p2p *p2p, const struct p2p_peer *peer)
{
    struct link *link = peer->link;
    union p2p_header last;

    if (link && link->calls->probe_posted && *link->peer_has_left &&
        link->calls->probe_posted(link, &last.signature) == 0 && last.kind == EAGER)
        log_line(LOG_WARN, "rank %d left without receiving the send from rank %d with tag %d",
                 peer->rank, p2p->transport->rank, (int)last.tag);
}

void peer_give_up(struct p2p_peer *peer)
{
    for (int sends = RECEIVES; sends <= SENDS; sends++)
        if (!list_is_empty(&peer->long_messages[sends].requests))
            engine_give_up(&peer->long_messages[sends].flow.engine);
}

void peer_close(struct p2p_peer *peer)
{
    for (int sends = RECEIVES; peer && sends <= SENDS; sends++)
        flow_close(&peer->long_messages[sends].flow);
    free(peer);
}
