#include <stdlib.h>

#include "base/inline.h"
#include "collectives/courier_state.h"

#define LONGEST_LETTER (32 * KIB)

/* ---- An errand's stages ---- */

static int post(struct link *link, union envelope envelope, const void *payload)
{
    struct parcel parcel = {envelope.signature, envelope.bytes, .landing = NO_LANDING};
    struct room room;

    TRY(link->calls->reserve(link, &parcel, &room));
    fold_copy(room.space, payload, parcel.bytes, false);
    link->calls->post(link, &parcel);
    return 0;
}

static bool is_next_in_line(const struct courier *courier, const struct errand *send)
{
    for (const struct errand *other = courier->errands; other != send; other = other->next)
        if (other->sends && other->stage <= ERRAND_READY && other->peer == send->peer &&
            other->tag == send->tag)
            return false;
    return true;
}

static int start_send(struct courier *courier, struct errand *send)
{
    struct correspondent *correspondent = courier->correspondents[send->peer];
    union envelope envelope = {.tag = send->tag, .type = send->type};
    bool is_short = bytes_of(send) <= MIN(LONGEST_LETTER, courier->transport->shape.message_bytes);

    if (!is_next_in_line(courier, send))
        return 0;
    if (!correspondent) { /* to this rank itself */
        TRY(inbox_deliver(courier, &(struct heading){send->peer, envelope, send->count},
                          send->buffer));
        reach(courier, send, ERRAND_DONE);
        return 0;
    }
    envelope.kind = is_short ? LETTER : ANNOUNCEMENT;
    envelope.bytes = is_short ? bytes_of(send) : sizeof(send->count);
    int status = post(correspondent->envelopes, envelope, is_short ? send->buffer : &send->count);
    if (status)
        return status < 0 ? status : inbox_read(courier, send, send->peer);
    send->number = is_short ? 0 : ++correspondent->announced;
    reach(courier, send, is_short ? ERRAND_SETTLING : ERRAND_ANNOUNCED);
    return 0;
}

/* A receiver clears one send at a time from each peer, so both ends take them in the same order.
 * It begins before it says so, for its offer to be there in time. */
OUTLINE int start_flow(struct courier *courier, struct errand *errand)
{
    struct correspondent *correspondent = courier->correspondents[errand->peer];
    union envelope go_ahead = {.kind = GO_AHEAD, .bytes = sizeof(errand->number)};

    if (correspondent->busy[errand->sends])
        return 0;
    TRY(flow_begin(&correspondent->flows[errand->sends], errand->buffer, bytes_of(errand),
                   2 * errand->number +
                       ((errand->peer < courier->transport->rank) == errand->sends)));
    int status = errand->sends ? 0 : post(correspondent->envelopes, go_ahead, &errand->number);
    if (status)
        return status < 0 ? status : inbox_read(courier, errand, errand->peer);
    correspondent->busy[errand->sends] = true;
    reach(courier, errand, ERRAND_FLOWING);
    return 0;
}

static int continue_flow(struct courier *courier, struct errand *errand)
{
    struct correspondent *correspondent = courier->correspondents[errand->peer];
    int progress = engine_advance(&correspondent->flows[errand->sends].engine);

    errand->moves += progress == PROGRESS_MOVED;
    courier->moves += progress == PROGRESS_MOVED;
    if (progress == PROGRESS_DONE) {
        correspondent->busy[errand->sends] = false;
        reach(courier, errand, ERRAND_DONE);
    }
    return MIN(progress, 0);
}

static int await_envelope(struct courier *courier, const struct errand *errand)
{
    int size = courier->transport->shape.size;

    if (errand->peer != ANY_PEER)
        return inbox_read(courier, errand, errand->peer);
    /* From a different peer each time, so that none is starved. */
    for (int i = 0, first = (int)(courier->moves % size); i < size && errand->peer == ANY_PEER; i++)
        TRY(inbox_read(courier, errand, (first + i) % size));
    return 0;
}

static int advance(struct courier *courier, struct errand *errand)
{
    if (errand->stage == ERRAND_READY)
        TRY(errand->sends ? start_send(courier, errand) : await_envelope(courier, errand));
    if (errand->stage == ERRAND_ANNOUNCED && errand->sends)
        TRY(await_envelope(courier, errand));
    if (errand->stage == (errand->sends ? ERRAND_CLEARED : ERRAND_ANNOUNCED))
        TRY(start_flow(courier, errand));
    if (errand->stage == ERRAND_FLOWING)
        TRY(continue_flow(courier, errand));
    if (errand->stage == ERRAND_SETTLING) {
        struct link *link = courier->correspondents[errand->peer]->envelopes;

        if (!link->unsettled || link->calls->settle(link) == 0)
            reach(courier, errand, ERRAND_DONE);
    }
    return 0;
}

/* ---- Public calls ---- */

static void stop(struct courier *courier)
{
    if (courier->stopped)
        return;
    courier->stopped = true;
    for (const struct errand *errand = courier->errands; errand; errand = errand->next)
        if (errand->stage >= ERRAND_ANNOUNCED && courier->correspondents[errand->peer])
            engine_give_up(&courier->correspondents[errand->peer]->flows[errand->sends].engine);
    courier->errands = NULL;
}

static int take_turn(struct courier *courier, bool claims)
{
    uint64_t before = courier->moves;

    if (claims && courier->unclaimed)
        TRY(inbox_claim(courier));
    /* Sends come first, since the peers are waiting for them. */
    for (int sends = 1; sends >= 0; sends--)
        for (struct errand *errand = courier->errands; errand; errand = errand->next)
            if (errand->sends == sends)
                TRY(advance(courier, errand));
    for (struct errand **place = &courier->errands; *place;) {
        if ((*place)->stage == ERRAND_DONE)
            *place = (*place)->next;
        else
            place = &(*place)->next;
    }
    if (courier->moves == before)
        courier->moves += transport_progress(courier->transport);
    return 0;
}

int courier_advance(struct courier *courier, struct errand *errands, int count,
                    struct courier_news *news)
{
    pthread_mutex_lock(&courier->lock);
    bool fresh = errands->stage == ERRAND_QUEUED;
    for (int i = 0; fresh && i < count; i++)
        errands[i].stage = ERRAND_READY;
    int code = courier->stopped ? 0 : take_turn(courier, fresh);
    if (code)
        stop(courier);

    *news = (struct courier_news){.unfinished = -1};
    for (int i = count - 1; i >= 0; i--) {
        news->moves += errands[i].moves;
        if (errands[i].stage != ERRAND_DONE)
            *news = (struct courier_news){news->moves, i, errands[i].peer};
    }
    pthread_mutex_unlock(&courier->lock);
    return code;
}

static int meet(struct courier *courier, int peer)
{
    struct transport *transport = courier->transport;
    struct link *envelopes;
    struct link *payloads;

    if (peer == transport->rank || courier->correspondents[peer])
        return 0;
    TRY(transport_link(transport, peer, transport->shape.lanes + ENVELOPE_LANE, &envelopes));
    TRY(transport_link(transport, peer, transport->shape.lanes + PAYLOAD_LANE, &payloads));
    struct correspondent *correspondent = calloc(1, sizeof(*correspondent));
    if (!correspondent)
        return error_no_memory("sends and receives");
    correspondent->envelopes = envelopes;
    for (int sends = 0; sends < 2; sends++)
        flow_open(&correspondent->flows[sends], &courier->plans, sends, transport, payloads);
    courier->correspondents[peer] = correspondent;
    return 0;
}

OUTLINE int prepare(struct courier *courier, int peer)
{
    int size = courier->transport->shape.size;

    if (!courier->correspondents) {
        flow_plans_free(&courier->plans);
        TRY(flow_plans_build(&courier->plans));
        courier->correspondents = calloc(size, sizeof(struct correspondent *));
    }
    if (!courier->correspondents)
        return error_no_memory("sends and receives");
    for (int rank = 0; peer == ANY_PEER && rank < size; rank++)
        TRY(meet(courier, rank));
    return peer == ANY_PEER ? 0 : meet(courier, peer);
}

static bool knows(const struct courier *courier, int peer)
{
    return courier->correspondents && peer != ANY_PEER && courier->correspondents[peer];
}

int courier_accept(struct courier *courier, struct errand *errands, int count)
{
    struct errand **end = &courier->errands;
    int code = 0;

    pthread_mutex_lock(&courier->lock);
    for (int i = 0; i < count && !code; i++)
        if (!knows(courier, errands[i].peer))
            code = prepare(courier, errands[i].peer);
    while (*end)
        end = &(*end)->next;
    for (int i = 0; i < count && !code && !courier->stopped; i++) {
        errands[i].next = NULL;
        *end = &errands[i];
        end = &errands[i].next;
    }
    pthread_mutex_unlock(&courier->lock);
    return code;
}

void courier_withdraw(struct courier *courier, struct errand *errands, int count)
{
    pthread_mutex_lock(&courier->lock);
    for (struct errand **place = &courier->errands; *place;) {
        if ((uintptr_t)*place - (uintptr_t)errands < count * sizeof(*errands))
            *place = (*place)->next;
        else
            place = &(*place)->next;
    }
    pthread_mutex_unlock(&courier->lock);
}

void courier_stop(struct courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    stop(courier);
    pthread_mutex_unlock(&courier->lock);
}

void courier_open(struct courier *courier, struct transport *transport)
{
    pthread_mutex_init(&courier->lock, NULL);
    courier->transport = transport;
}

void courier_close(struct courier *courier)
{
    if (!courier->transport)
        return;
    for (int peer = 0; courier->correspondents && peer < courier->transport->shape.size; peer++) {
        for (int sends = 0; courier->correspondents[peer] && sends < 2; sends++)
            flow_close(&courier->correspondents[peer]->flows[sends]);
        free(courier->correspondents[peer]);
    }
    inbox_close(courier);
    free(courier->correspondents);
    flow_plans_free(&courier->plans);
    pthread_mutex_destroy(&courier->lock);
}
