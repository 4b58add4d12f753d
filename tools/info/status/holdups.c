#include "holdups.h"

#include <stdlib.h>
#include <string.h>

#define LONG_WAIT SECOND

struct waiting {
    int rank;
    bool is_passed_on; /* its peer is itself waiting */
    const struct recorded_wait *wait;
};

const struct family_rank *holdups_waiting_rank(const struct communicator *communicator, int rank)
{
    const struct communicator_rank *own = &communicator->ranks[rank];
    const struct family_rank *ranks = communicator->family->ranks;

    return own->record && ranks[own->family_rank].wait ? &ranks[own->family_rank] : NULL;
}

/* ---- Who is waited for ---- */

static int reason_in_collective(const struct communicator *communicator, int rank, uint64_t number)
{
    const struct comm_record *record = communicator->ranks[rank].record;

    if (!record)
        return communicator->ranks[rank].standing;
    if (record->begun >= number)
        return ANSWERS;
    if (record->begun > record->finished)
        return IN_EARLIER_CALL;
    if (holdups_waiting_rank(communicator, rank))
        return WAITS_ELSEWHERE;
    return record->submitted >= number ? HAS_QUEUED : HAS_NOT_CALLED;
}

static int reason_of_peer(const struct communicator *communicator, int peer)
{
    if (!communicator->ranks[peer].record)
        return communicator->ranks[peer].standing;
    return holdups_waiting_rank(communicator, peer) ? WAITS_ELSEWHERE : HAS_NOT_DONE_ITS_PART;
}

/* A rank that has left, or of which nothing is known, may well have done its part. Those, and ranks
 * that have made the call, are blamed only if they are awaited and nobody else is to blame. */
static void blame(const struct communicator *communicator, const struct waiting *group, int count,
                  struct holdup *holdup)
{
    uint64_t number = group->wait->number;
    bool has_culprit = false;

    memset(holdup->reasons, ANSWERS, communicator->size);
    for (int rank = 0; number && rank < communicator->size; rank++) {
        int reason = reason_in_collective(communicator, rank, number);

        if (reason != ANSWERS && reason != UNHEARD && reason != HAS_LEFT && reason != IS_GONE) {
            holdup->reasons[rank] = reason;
            has_culprit = true;
        }
    }
    for (int i = 0; !has_culprit && i < count; i++) {
        int peer = group[i].wait->peer;

        if (peer >= 0 && !holdup->is_waiting[peer])
            holdup->reasons[peer] = reason_of_peer(communicator, peer);
    }
}

/* ---- Who waits together ---- */

static int compare_waits(const void *one, const void *other)
{
    const struct waiting *left = one;
    const struct waiting *right = other;
    uint64_t left_order = left->wait->number - 1; /* so that other waits come last */
    uint64_t right_order = right->wait->number - 1;

    if (left_order != right_order)
        return left_order < right_order ? -1 : 1;
    return left->is_passed_on - right->is_passed_on
               ?: strverscmp(left->wait->title, right->wait->title);
}

static struct waiting *list_waits(const struct communicator *communicator, int *count)
{
    size_t room = 0;

    for (int rank = 0; rank < communicator->size; rank++)
        room += communicator->ranks[rank].record ? communicator->ranks[rank].record->wait_count : 0;

    struct waiting *list = census_allocate(room, sizeof(*list));
    for (int rank = 0; rank < communicator->size; rank++) {
        const struct comm_record *record = communicator->ranks[rank].record;

        for (int i = 0; record && i < record->wait_count; i++) {
            const struct recorded_wait *wait = &record->waits[i];
            bool is_passed_on =
                !wait->number && wait->peer >= 0 && holdups_waiting_rank(communicator, wait->peer);

            list[(*count)++] = (struct waiting){rank, is_passed_on, wait};
        }
    }
    qsort(list, *count, sizeof(*list), compare_waits);
    return list;
}

void holdups_visit(const struct communicator *communicator,
                   void (*visit)(void *context, const struct holdup *holdup), void *context)
{
    int count = 0;
    struct waiting *list = list_waits(communicator, &count);
    struct holdup holdup;

    for (int first = 0, end = 0; first < count; first = end) {
        holdup.wait = list[first].wait;
        holdup.shortest = NEVER;
        memset(holdup.is_waiting, false, communicator->size);
        for (; end < count && compare_waits(&list[first], &list[end]) == 0; end++) {
            const struct recorded_wait *wait = list[end].wait;

            holdup.is_waiting[list[end].rank] = true;
            holdup.wait = wait->duration > holdup.wait->duration ? wait : holdup.wait;
            holdup.shortest = MIN(holdup.shortest, wait->duration);
        }
        if (holdup.wait->duration < LONG_WAIT)
            continue;
        blame(communicator, list + first, end - first, &holdup);
        visit(context, &holdup);
    }
    free(list);
}
