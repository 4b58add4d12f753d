#include "bootstrap/joined_ranks.h"

#include <stdlib.h>

#include "base/random.h"

int guests_add(struct guests *guests, const struct application *application,
               struct channel *channel)
{
    struct guest **guest = &guests->by_rank[application->rank];

    guests->size = MAX(guests->size, application->size);
    if (*guest)
        return error_set(LCAL_ERROR_MISMATCH,
                         "rank %d is claimed twice, by pid %d on %.35s and by pid %d on %.35s; "
                         "number the ranks from 0 to %d",
                         application->rank, (*guest)->application.member.pid,
                         (*guest)->application.member.name, application->member.pid,
                         application->member.name, application->size - 1);
    *guest = malloc(sizeof(**guest));
    if (!*guest)
        return error_no_memory("the rendezvous");
    **guest = (struct guest){*application, channel, .dialling = -1};
    channel->peer = application->rank;
    return 0;
}

void guests_free(struct guests *guests)
{
    for (int rank = 0; rank < guests->size; rank++)
        free(guests->by_rank[rank]);
}

static const struct member *member_of(const struct guests *guests, int rank)
{
    return &guests->by_rank[rank]->application.member;
}

/* ---- Whether they agree ---- */

static bool differ(const struct application *one, const struct application *other)
{
    bool different = one->version != other->version || one->size != other->size;

    for (int i = 0; i < MAX_TERMS; i++)
        different |= one->terms[i].key != other->terms[i].key;
    return different;
}

bool guests_disagree_with(const struct guests *guests, const struct application *application)
{
    for (int rank = 0; rank < guests->size; rank++)
        if (guests->by_rank[rank])
            return differ(application, &guests->by_rank[rank]->application);
    return false;
}

struct question {
    const struct guests *guests;
    int term; /* or one of these: */
};

enum { ASK_VERSION = -2, ASK_SIZE = -1 };

static bool answer(const void *context, int rank, uint64_t *key, struct text *words)
{
    const struct question *question = context;
    const struct guest *guest = question->guests->by_rank[rank];

    if (!guest)
        return false;
    const struct application *application = &guest->application;
    if (question->term >= 0) {
        const struct term *term = &application->terms[question->term];

        *key = term->key;
        text_add(words, "%.*s", (int)sizeof(term->words), term->words);
    } else {
        bool version = question->term == ASK_VERSION;

        *key = version ? application->version : application->size;
        text_add(words, "%s %d", version ? "LCCL version" : "rankSize", (int)*key);
    }
    return true;
}

static int check_agreement(const struct guests *guests)
{
    struct member *members = calloc(guests->size + 1, sizeof(*members));
    struct question question = {guests, ASK_VERSION};
    struct poll_of_ranks poll = {guests->size, members, &question, "has", answer};
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    if (!members)
        return error_no_memory("the rendezvous");
    for (int rank = 0; rank < guests->size; rank++)
        if (guests->by_rank[rank])
            members[rank] = *member_of(guests, rank);
    while (question.term < MAX_TERMS && !member_describe_dissent(&poll, &text))
        question.term++;
    free(members);
    if (question.term == MAX_TERMS)
        return 0;
    return error_set(LCAL_ERROR_MISMATCH, "%s; make it the same on every rank", buffer);
}

/* ---- Who is missing ---- */

/* An error if any guest is to blame. */
static int blame(const struct guests *guests, bool (*is_to_blame)(const struct guest *),
                 const char *omission)
{
    bool culprits[MAX_RANKS];
    bool any = false;
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < guests->size; rank++)
        any |= culprits[rank] = is_to_blame(guests->by_rank[rank]);
    if (!any)
        return 0;
    text_add_ranks(&text, culprits, guests->size);
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s did not %s in time; look there, or raise LCCL_INIT_TIMEOUT", buffer,
                     omission);
}

static bool is_absent(const struct guest *guest)
{
    return !guest;
}

static bool is_late(const struct guest *guest)
{
    return !guest->has_spoken;
}

static bool is_silent(const struct guest *guest)
{
    return is_late(guest) && !guest->is_waiting;
}

void guests_call_roll(const struct guests *guests)
{
    for (int rank = 0; rank < guests->size; rank++)
        if (guests->by_rank[rank]->channel && is_late(guests->by_rank[rank]))
            channel_send(guests->by_rank[rank]->channel, SAY_ROLL_CALL, NULL, 0);
}

int guests_blame_late(const struct guests *guests)
{
    char who[MEMBER_TEXT_BYTES];

    TRY(blame(guests, is_silent, "finish init"));
    for (int rank = 0; rank < guests->size; rank++) {
        int peer = guests->by_rank[rank]->dialling;

        if (is_late(guests->by_rank[rank]) && peer >= 0 && peer < guests->size)
            return error_set(LCAL_ERROR_TIMEOUT,
                             "%s cannot be reached from rank %d; check the network, and "
                             "LCCL_SOCKET_IFNAME",
                             member_describe(member_of(guests, peer), peer, who), rank);
    }
    return blame(guests, is_late, "finish init");
}

/* ---- Hosts ---- */

/* Adds the ranks of the host whose lowest is `first`, and returns their number. */
static int add_host(const struct guests *guests, int first, struct rank_set *ranks)
{
    int count = 0;

    for (int rank = first; rank < guests->size; rank++) {
        if (member_of(guests, rank)->host == member_of(guests, first)->host) {
            rank_set_add(ranks, rank);
            count++;
        }
    }
    return count;
}

static int max_on_one_host(const struct guests *guests)
{
    struct rank_set counted = {0};
    int most = 0;

    for (int rank = 0; rank < guests->size; rank++) {
        int count = rank_set_has(&counted, rank) ? 0 : add_host(guests, rank, &counted);

        most = MAX(most, count);
    }
    return most;
}

static int check_hosts(const struct guests *guests)
{
    int most = max_on_one_host(guests);
    char one[MEMBER_TEXT_BYTES];
    char other[MEMBER_TEXT_BYTES];

    if (most > MAX_LOCAL_RANKS)
        return error_set(LCAL_ERROR_NOT_SUPPORTED,
                         "%d ranks are on one host, over the limit of %d; spread them out", most,
                         MAX_LOCAL_RANKS);
    for (int rank = 1; rank < guests->size; rank++)
        if (guests->by_rank[rank]->application.needs_one_host &&
            member_of(guests, rank)->host != member_of(guests, 0)->host)
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "LCCL_BACKEND is window, but %s cannot share memory with %s; use auto",
                             member_describe(member_of(guests, rank), rank, one),
                             member_describe(member_of(guests, 0), 0, other));
    return 0;
}

int guests_check(const struct guests *guests)
{
    TRY(check_agreement(guests));
    TRY(blame(guests, is_absent, "join"));
    return check_hosts(guests);
}

/* ---- Answers ---- */

static void send_answer(struct guest *guest, const void *data, size_t bytes)
{
    guest->has_spoken = false;
    if (guest->channel)
        channel_send(guest->channel, SAY_ANSWER, data, bytes);
}

int guests_send_seating(struct guests *guests)
{
    struct seating seating = {.max_on_one_host = max_on_one_host(guests)};
    struct rank_set seated = {0};

    TRY(random_fill(&seating.token, sizeof(seating.token)));
    for (int rank = 1; rank < guests->size; rank++)
        seating.spans_machines |= member_of(guests, rank)->machine != member_of(guests, 0)->machine;
    for (int first = 0; first < guests->size; first++) {
        if (rank_set_has(&seated, first))
            continue;
        seating.on_this_host = (struct rank_set){0};
        add_host(guests, first, &seating.on_this_host);
        for (int rank = first; rank < guests->size; rank++) {
            if (rank_set_has(&seating.on_this_host, rank)) {
                rank_set_add(&seated, rank);
                send_answer(guests->by_rank[rank], &seating, sizeof(seating));
            }
        }
    }
    return 0;
}

void guests_send_introductions(struct guests *guests)
{
    struct introduction introductions[MAX_INTRODUCTIONS];
    int count = introduction_count(guests->size);

    for (int rank = 0; rank < guests->size; rank++) {
        for (int i = 0; i < count; i++) {
            const struct guest *other = guests->by_rank[introduced_rank(rank, guests->size, i)];

            introductions[i].member = other->application.member;
            introductions[i].doors = other->doors;
        }
        send_answer(guests->by_rank[rank], introductions, count * sizeof(*introductions));
    }
}

void guests_send_go_ahead(struct guests *guests)
{
    for (int rank = 0; rank < guests->size; rank++)
        send_answer(guests->by_rank[rank], NULL, 0);
}
