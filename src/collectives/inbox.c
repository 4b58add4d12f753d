/* Matches the envelopes that arrive with the errands that wait for them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "collectives/courier_state.h"

enum { MOST_ENVELOPES_A_TURN = 16 };

/* A message that no receive was ready for. */
struct letter {
    struct letter *next;
    struct heading heading;
    char payload[];
};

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
        fold_copy(receive->buffer, payload, bytes_of(receive), false);
    reach(courier, receive, heading->envelope.kind == LETTER ? ERRAND_DONE : ERRAND_ANNOUNCED);
    return 0;
}

int inbox_deliver(struct courier *courier, const struct heading *heading, const char *payload)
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
    fold_copy((*end)->payload, payload, bytes, false);
    courier->moves++;
    return 0;
}

int inbox_claim(struct courier *courier)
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
        TRY(inbox_deliver(courier, &heading, payload));
    return link->calls->release(link);
}

int inbox_read(struct courier *courier, const struct errand *errand, int peer)
{
    enum errand_stage stage = errand->stage;
    int status = courier->correspondents[peer] ? 0 : LINK_AGAIN;

    for (int i = 0; i < MOST_ENVELOPES_A_TURN && !status && errand->stage == stage; i++)
        status = open_envelope(courier, peer);
    return MIN(status, 0);
}

void inbox_close(struct courier *courier)
{
    for (struct letter *next; courier->unclaimed; courier->unclaimed = next) {
        next = courier->unclaimed->next;
        free(courier->unclaimed);
    }
}
