/* Pairs messages with receives, by peer and tag, in the order in which each side posted them. A
 * request has its place in that order from the call that makes it, though its stream may make it
 * ready much later. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "p2p/peer.h"

enum { MAX_LOGGED = 8 };

/* ---- Messages that came early ---- */

static void add_unexpected(struct p2p *p2p, struct message *message)
{
    const struct envelope *envelope = &message->envelope;

    queues_append(&p2p->unexpected, &message->by_peer,
                  queue_key(envelope->peer, envelope->header.tag));
    queues_append(&p2p->unexpected, &message->by_tag, queue_key(ANY_PEER, envelope->header.tag));
}

static struct message *take_unexpected(struct p2p *p2p, const struct p2p_call *call)
{
    struct queued *first = queues_first(&p2p->unexpected, queue_key(call->peer, call->tag));

    if (!first)
        return NULL;

    struct message *message = call->peer == ANY_PEER ? ITEM_OF(first, struct message, by_tag)
                                                     : ITEM_OF(first, struct message, by_peer);
    queues_remove(&p2p->unexpected, &message->by_peer);
    queues_remove(&p2p->unexpected, &message->by_tag);
    return message;
}

/* ---- Requests ---- */

void matching_post(struct p2p *p2p, struct p2p_request *request)
{
    const struct p2p_call *call = &request->call;
    struct message *message = call->sends ? NULL : take_unexpected(p2p, call);

    request->is_done = request->is_released = false;
    request->message = message;
    request->number = call->sends ? 0 : ++p2p->receives_posted;
    if (!message)
        queues_append(call->sends ? &p2p->sends : &p2p->receives, &request->queued,
                      queue_key(call->peer, call->tag));
}

/* Releases the sends of this peer and tag that no longer wait behind one that is not ready. */
static void release_sends(struct p2p *p2p, const struct p2p_call *call)
{
    uint64_t key = queue_key(call->peer, call->tag);
    struct p2p_request *send;

    while ((send = request_of(queues_first(&p2p->sends, key))) && send->group->is_ready) {
        queues_remove(&p2p->sends, &send->queued);
        send->is_released = true;
        peer_add_send(p2p, send);
    }
}

int matching_make_ready(struct p2p *p2p, struct p2p_request *request)
{
    struct message *message = request->message;

    if (request->call.sends) {
        release_sends(p2p, &request->call);
        return 0;
    }
    if (!message) {
        peer_count_receive(p2p, request->call.peer, 1);
        return 0;
    }
    TRY(peer_add_receive(p2p, request, &message->envelope, message->payload));
    list_remove(&message->kept);
    free(message);
    return 0;
}

/* A send waits for the earlier ones of its peer and tag, and so does a receive from this rank. */
const struct p2p_request *matching_find_obstacle(const struct p2p *p2p,
                                                 const struct p2p_request *request)
{
    const struct p2p_call *call = &request->call;
    bool waits = call->sends ? !request->is_released
                             : !request->is_done && call->peer == p2p->transport->rank;

    return waits ? request_of(queues_first(&p2p->sends, queue_key(call->peer, call->tag))) : NULL;
}

static struct p2p_request *find_receive(const struct p2p *p2p, const struct envelope *envelope)
{
    struct p2p_request *exact =
        request_of(queues_first(&p2p->receives, queue_key(envelope->peer, envelope->header.tag)));
    struct p2p_request *wildcard =
        request_of(queues_first(&p2p->receives, queue_key(ANY_PEER, envelope->header.tag)));

    return !exact || (wildcard && wildcard->number < exact->number) ? wildcard : exact;
}

int matching_deliver(struct p2p *p2p, const struct envelope *envelope, const char *payload)
{
    struct p2p_request *receive = find_receive(p2p, envelope);
    size_t bytes = envelope_payload_bytes(envelope);

    if (receive)
        queues_remove(&p2p->receives, &receive->queued);
    if (receive && receive->group->is_ready) {
        peer_count_receive(p2p, receive->call.peer, -1);
        return peer_add_receive(p2p, receive, envelope, payload);
    }

    struct message *message = malloc(sizeof(*message) + bytes);
    if (!message)
        return error_no_memory("a message that no receive was ready for");
    message->envelope = *envelope;
    fold_copy(message->payload, payload, bytes, false);
    list_append(&p2p->kept, &message->kept);
    if (receive)
        receive->message = message;
    else
        add_unexpected(p2p, message);
    p2p->moves++;
    return 0;
}

/* ---- The end ---- */

void matching_log_kept(const struct p2p *p2p)
{
    int count = 0;

    for (struct list *place = p2p->kept.next; place != &p2p->kept; place = place->next) {
        const struct envelope *envelope = &ITEM_OF(place, struct message, kept)->envelope;

        if (++count <= MAX_LOGGED)
            log_line(LOG_WARN,
                     "rank %d never received the send from rank %d with tag %d (count %" PRId64
                     ", %s)",
                     p2p->transport->rank, envelope->peer, (int)envelope->header.tag,
                     envelope->count, type_name(envelope->header.type));
    }
    if (count > MAX_LOGGED)
        log_line(LOG_WARN, "rank %d never received %d more sends", p2p->transport->rank,
                 count - MAX_LOGGED);
}

void matching_free_kept(struct p2p *p2p)
{
    for (struct list *place = p2p->kept.next, *next; place != &p2p->kept; place = next) {
        next = place->next;
        free(ITEM_OF(place, struct message, kept));
    }
}
