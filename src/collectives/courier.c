#include "collectives/courier.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_LETTER (32 * KIB)

enum { MOST_ENVELOPES_A_TURN = 16 };

enum kind { LETTER, ANNOUNCEMENT, GO_AHEAD };

/* It travels as a message's signature. An announcement carries the count, a go-ahead the number. */
union envelope {
    struct {
        uint64_t tag : 32;
        uint64_t bytes : 20;
        uint64_t type : 8;
        uint64_t kind : 4;
    };
    uint64_t signature;
};

/* A letter or an announcement. */
struct heading {
    int peer;
    union envelope envelope;
    int64_t count;
    uint64_t number;
};

struct letter {
    struct letter *next;
    struct heading heading;
    char payload[];
};

struct correspondent {
    struct link *envelopes;
    uint64_t announced; /* counts of long sends: to it, */
    uint64_t heard;     /* and from it */
    bool busy[2];       /* by whether this rank sends */
    struct flow flows[2];
};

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

static void copy(void *target, const void *source, size_t bytes)
{
    fold_find_copy()(
        &(struct fold){(const char *[]){source}, (char *[]){target}, 1, 1, .bytes = bytes});
}

static size_t bytes_of(const struct errand *errand)
{
    return errand->count * type_size(errand->type);
}

static void reach(struct courier *courier, struct errand *errand, enum errand_stage stage)
{
    errand->stage = stage;
    errand->moves++;
    courier->moves++;
}

/* ---- Matching ---- */

/* The first receive that the message suits, if that is ready. */
static struct errand *find_receive(const struct courier *courier, const struct heading *heading)
{
    for (struct errand *errand = courier->errands; errand; errand = errand->next)
        if (!errand->sends && errand->stage <= ERRAND_READY &&
            errand->tag == (int)heading->envelope.tag &&
            (errand->peer == heading->peer || errand->peer == ANY_PEER))
            return errand->stage == ERRAND_READY ? errand : NULL;
    return NULL;
}

static int match(struct courier *courier, struct errand *receive, const struct heading *heading,
                 const char *payload)
{
    if (heading->count != receive->count || heading->envelope.type != receive->type)
        return error_set(
            LCAL_ERROR_MISMATCH,
            "rank %d sent count %" PRId64 ", %s with tag %d, but rank %d expected count "
            "%" PRId64 ", %s; make them agree",
            heading->peer, heading->count, type_name(heading->envelope.type), receive->tag,
            courier->transport->rank, receive->count, type_name(receive->type));
    receive->peer = heading->peer;
    if (receive->sender)
        *receive->sender = heading->peer;
    receive->number = heading->number;
    if (heading->envelope.kind == LETTER)
        copy(receive->buffer, payload, bytes_of(receive));
    reach(courier, receive, heading->envelope.kind == LETTER ? ERRAND_DONE : ERRAND_ANNOUNCED);
    return 0;
}

static int deliver(struct courier *courier, const struct heading *heading, const char *payload)
{
    struct errand *receive = find_receive(courier, heading);
    size_t bytes =
        heading->envelope.kind == LETTER ? heading->count * type_size(heading->envelope.type) : 0;
    struct letter **end = &courier->unclaimed;

    if (receive)
        return match(courier, receive, heading, payload);
    while (*end)
        end = &(*end)->next;
    *end = malloc(sizeof(**end) + bytes);
    if (!*end)
        return error_no_memory("a message that no receive was ready for");
    **end = (struct letter){.heading = *heading};
    copy((*end)->payload, payload, bytes);
    courier->moves++;
    return 0;
}

static int claim_letters(struct courier *courier)
{
    for (struct letter **place = &courier->unclaimed; *place;) {
        struct letter *letter = *place;
        struct errand *receive = find_receive(courier, &letter->heading);

        if (!receive) {
            place = &letter->next;
            continue;
        }
        TRY(match(courier, receive, &letter->heading, letter->payload));
        *place = letter->next;
        free(letter);
    }
    return 0;
}

static void clear_send(struct courier *courier, int peer, uint64_t number)
{
    for (struct errand *errand = courier->errands; errand; errand = errand->next)
        if (errand->sends && errand->peer == peer && errand->stage == ERRAND_ANNOUNCED &&
            errand->number == number)
            reach(courier, errand, ERRAND_CLEARED);
}

/* Returns LINK_AGAIN if there is none. */
static int open_envelope(struct courier *courier, int peer)
{
    struct correspondent *correspondent = courier->correspondents[peer];
    struct link *link = correspondent->envelopes;
    struct heading heading = {peer};
    const char *payload;

    TRY(link->calls->look(link, &heading.envelope.signature));
    TRY(link->calls->peek(link, heading.envelope.signature, heading.envelope.bytes, &payload));
    if (!type_size(heading.envelope.type) ||
        (heading.envelope.kind != LETTER && heading.envelope.bytes != sizeof(int64_t)))
        return error_set(LCAL_ERROR_TRANSPORT, "a message from rank %d is damaged", peer);
    if (heading.envelope.kind == LETTER)
        heading.count = heading.envelope.bytes / type_size(heading.envelope.type);
    else
        memcpy(&heading.count, payload, sizeof(heading.count));
    if (heading.envelope.kind == ANNOUNCEMENT)
        heading.number = ++correspondent->heard;

    if (heading.envelope.kind == GO_AHEAD)
        clear_send(courier, peer, heading.count);
    else
        TRY(deliver(courier, &heading, payload));
    return link->calls->release(link);
}

/* Reads on behalf of an errand, and no further than it needs: what follows may find its receive
 * ready later, and so save a copy. */
static int open_envelopes(struct courier *courier, const struct errand *errand, int peer)
{
    enum errand_stage stage = errand->stage;
    int status = courier->correspondents[peer] ? 0 : LINK_AGAIN;

    for (int i = 0; i < MOST_ENVELOPES_A_TURN && !status && errand->stage == stage; i++)
        status = open_envelope(courier, peer);
    return MIN(status, 0);
}

/* ---- An errand's stages ---- */

static int post(struct link *link, union envelope envelope, const void *payload)
{
    struct parcel parcel = {envelope.signature, envelope.bytes, .landing = NO_LANDING};
    struct room room;

    TRY(link->calls->reserve(link, &parcel, &room));
    copy(room.space, payload, parcel.bytes);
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
        reach(courier, send, ERRAND_DONE);
        return deliver(courier, &(struct heading){send->peer, envelope, send->count}, send->buffer);
    }
    envelope.kind = is_short ? LETTER : ANNOUNCEMENT;
    envelope.bytes = is_short ? bytes_of(send) : sizeof(send->count);
    int status = post(correspondent->envelopes, envelope, is_short ? send->buffer : &send->count);
    if (status)
        return status < 0 ? status : open_envelopes(courier, send, send->peer);
    send->number = is_short ? 0 : ++correspondent->announced;
    reach(courier, send, is_short ? ERRAND_SETTLING : ERRAND_ANNOUNCED);
    return 0;
}

/* A receiver clears one send at a time from each peer, so both ends take them in the same order.
 * It begins before it says so, for its offer to be there in time. */
static int start_flow(struct courier *courier, struct errand *errand)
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
        return status < 0 ? status : open_envelopes(courier, errand, errand->peer);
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
        return open_envelopes(courier, errand, errand->peer);
    /* From a different peer each time, so that none is starved. */
    for (int i = 0, first = (int)(courier->moves % size); i < size && errand->peer == ANY_PEER; i++)
        TRY(open_envelopes(courier, errand, (first + i) % size));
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
        TRY(claim_letters(courier));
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

static int prepare(struct courier *courier, int peer)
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

int courier_accept(struct courier *courier, struct errand *errands, int count)
{
    struct errand **end = &courier->errands;
    int code = 0;

    pthread_mutex_lock(&courier->lock);
    for (int i = 0; i < count && !code; i++)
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
    for (struct letter *next; courier->unclaimed; courier->unclaimed = next) {
        next = courier->unclaimed->next;
        free(courier->unclaimed);
    }
    free(courier->correspondents);
    flow_plans_free(&courier->plans);
    pthread_mutex_destroy(&courier->lock);
}
