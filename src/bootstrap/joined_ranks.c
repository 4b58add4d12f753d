#include "bootstrap/joined_ranks.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "control/mismatch.h"

int joined_ranks_add(struct joined_ranks *ranks, const struct join_request *request,
                     struct connection *connection)
{
    struct joined_rank **joined = &ranks->by_rank[request->rank];

    ranks->size = MAX(ranks->size, request->size);
    if (*joined)
        return error_set(LCAL_ERROR_MISMATCH,
                         "rank %d is claimed twice, by pid %d on %.35s and by pid %d on %.35s; "
                         "number the ranks from 0 to %d",
                         request->rank, (*joined)->request.member.pid,
                         (*joined)->request.member.name, request->member.pid, request->member.name,
                         request->size - 1);
    *joined = malloc(sizeof(**joined));
    if (!*joined)
        return error_no_memory("the bootstrap server");
    **joined = (struct joined_rank){*request, connection, .pong.connecting_to = -1};
    connection->peer = request->rank;
    return 0;
}

void joined_ranks_free(struct joined_ranks *ranks)
{
    for (int rank = 0; rank < ranks->size; rank++)
        free(ranks->by_rank[rank]);
}

static const struct member *member_of(const struct joined_ranks *ranks, int rank)
{
    return &ranks->by_rank[rank]->request.member;
}

/* ---- Whether they agree ---- */

bool joined_ranks_disagree_with(const struct joined_ranks *ranks,
                                const struct join_request *request)
{
    for (int rank = 0; rank < ranks->size; rank++) {
        if (!ranks->by_rank[rank])
            continue;
        const struct join_request *other = &ranks->by_rank[rank]->request;
        bool differs = request->version != other->version || request->size != other->size;

        for (int i = 0; i < MAX_SHARED_SETTINGS; i++)
            differs |= request->shared_settings[i].key != other->shared_settings[i].key;
        return differs;
    }
    return false;
}

struct question {
    const struct joined_ranks *ranks;
    int setting; /* or one of these: */
};

enum { ASK_VERSION = -2, ASK_SIZE = -1 };

static bool answer(const void *context, int rank, uint64_t *key, struct text *words)
{
    const struct question *question = context;
    const struct joined_rank *joined = question->ranks->by_rank[rank];

    if (!joined)
        return false;
    const struct join_request *request = &joined->request;
    if (question->setting >= 0) {
        const struct shared_setting *setting = &request->shared_settings[question->setting];

        *key = setting->key;
        text_add(words, "%.*s", (int)sizeof(setting->words), setting->words);
    } else if (question->setting == ASK_VERSION) {
        int version = (int)(*key = request->version);

        text_add(words, "LCCL version %d.%d.%d", version / 10000, version / 100 % 100,
                 version % 100);
    } else {
        *key = request->size;
        text_add(words, "rankSize %d", (int)*key);
    }
    return true;
}

static int check_agreement(const struct joined_ranks *ranks)
{
    struct member *members = calloc(ranks->size + 1, sizeof(*members));
    struct question question = {ranks, ASK_VERSION};
    struct mismatch_query query = {ranks->size, members, &question, "has", answer};

    if (!members)
        return error_no_memory("the bootstrap server");
    for (int rank = 0; rank < ranks->size; rank++)
        if (ranks->by_rank[rank])
            members[rank] = *member_of(ranks, rank);
    while (question.setting < MAX_SHARED_SETTINGS && !mismatch_describe(&query))
        question.setting++;
    free(members);
    if (question.setting == MAX_SHARED_SETTINGS)
        return 0;
    return error_set(LCAL_ERROR_MISMATCH, "%s; make it the same on every rank", error_text());
}

/* ---- Who is missing ---- */

/* An error if any joined rank is to blame. */
static int blame(const struct joined_ranks *ranks, bool (*is_to_blame)(const struct joined_rank *),
                 const char *omission)
{
    bool culprits[MAX_RANKS];
    bool any = false;
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < ranks->size; rank++)
        any |= culprits[rank] = is_to_blame(ranks->by_rank[rank]);
    if (!any)
        return 0;
    text_add_ranks(&text, culprits, ranks->size);
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s did not %s in time; look there, or raise LCCL_INIT_TIMEOUT", buffer,
                     omission);
}

static bool is_absent(const struct joined_rank *joined)
{
    return !joined;
}

static bool is_late(const struct joined_rank *joined)
{
    return !joined->has_arrived;
}

static bool is_silent(const struct joined_rank *joined)
{
    return is_late(joined) && !joined->is_waiting;
}

void joined_ranks_ping_late(const struct joined_ranks *ranks)
{
    for (int rank = 0; rank < ranks->size; rank++)
        if (ranks->by_rank[rank]->connection && is_late(ranks->by_rank[rank]))
            connection_send(ranks->by_rank[rank]->connection, BOOTSTRAP_PING, NULL, 0);
}

int joined_ranks_blame_late(const struct joined_ranks *ranks)
{
    TRY(blame(ranks, is_silent, "finish init"));
    for (int rank = 0; rank < ranks->size; rank++) {
        struct pong pong = ranks->by_rank[rank]->pong;
        int peer = pong.connecting_to;
        char text[SOCKET_TEXT_BYTES];

        if (!is_late(ranks->by_rank[rank]) || peer < 0 || peer >= ranks->size)
            continue;

        struct socket_address tried = listen_address_tcp(&ranks->by_rank[peer]->listen_address);
        bool is_local =
            !tried.length || member_of(ranks, peer)->host == member_of(ranks, rank)->host;
        return error_set(LCAL_ERROR_TIMEOUT,
                         "%s cannot be reached from rank %d (%s: %s); check the network, any "
                         "firewall, and LCCL_SOCKET_IFNAME",
                         member_name(member_of(ranks, peer), peer).text, rank,
                         is_local ? "a Unix socket" : socket_describe(&tried, text),
                         pong.cause ? strerror(pong.cause) : "no answer");
    }
    return blame(ranks, is_late, "finish init");
}

/* ---- Hosts ---- */

/* Adds the ranks of the host whose lowest is `first`, and returns their number. */
static int add_host(const struct joined_ranks *ranks, int first, struct rank_set *host)
{
    int count = 0;

    for (int rank = first; rank < ranks->size; rank++) {
        if (member_of(ranks, rank)->host == member_of(ranks, first)->host) {
            rank_set_add(host, rank);
            count++;
        }
    }
    return count;
}

static int max_on_one_host(const struct joined_ranks *ranks)
{
    struct rank_set counted = {0};
    int most = 0;

    for (int rank = 0; rank < ranks->size; rank++) {
        int count = rank_set_has(&counted, rank) ? 0 : add_host(ranks, rank, &counted);

        most = MAX(most, count);
    }
    return most;
}

static int check_hosts(const struct joined_ranks *ranks)
{
    int most = max_on_one_host(ranks);

    if (most > MAX_LOCAL_RANKS)
        return error_set(LCAL_ERROR_NOT_SUPPORTED,
                         "%d ranks are on one host, over the limit of %d; spread them out", most,
                         MAX_LOCAL_RANKS);
    for (int rank = 1; rank < ranks->size; rank++)
        if (ranks->by_rank[rank]->request.needs_one_host &&
            member_of(ranks, rank)->host != member_of(ranks, 0)->host)
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "LCCL_BACKEND is window, but %s cannot share memory with %s; use auto",
                             member_name(member_of(ranks, rank), rank).text,
                             member_name(member_of(ranks, 0), 0).text);
    return 0;
}

int joined_ranks_check(const struct joined_ranks *ranks)
{
    TRY(check_agreement(ranks));
    TRY(blame(ranks, is_absent, "join"));
    return check_hosts(ranks);
}

/* ---- Replies ---- */

static void send_reply(struct joined_rank *joined, const void *data, size_t bytes)
{
    joined->has_arrived = false;
    if (joined->connection)
        connection_send(joined->connection, BOOTSTRAP_REPLY, data, bytes);
}

int joined_ranks_send_join_reply(struct joined_ranks *ranks, union address server)
{
    struct join_reply reply = {.max_on_one_host = max_on_one_host(ranks), .server = server};
    struct rank_set replied = {0};

    TRY(random_fill(&reply.token, sizeof(reply.token)));
    for (int rank = 1; rank < ranks->size; rank++)
        reply.spans_machines |= member_of(ranks, rank)->machine != member_of(ranks, 0)->machine;
    for (int first = 0; first < ranks->size; first++) {
        if (rank_set_has(&replied, first))
            continue;
        reply.on_this_host = (struct rank_set){0};
        add_host(ranks, first, &reply.on_this_host);
        for (int rank = first; rank < ranks->size; rank++) {
            if (rank_set_has(&reply.on_this_host, rank)) {
                rank_set_add(&replied, rank);
                send_reply(ranks->by_rank[rank], &reply, sizeof(reply));
            }
        }
    }
    return 0;
}

void joined_ranks_end_round(struct joined_ranks *ranks, bool sends_peers)
{
    struct peer_address peers[MAX_CONTROL_PEERS];
    int count = sends_peers ? control_peer_count(ranks->size) : 0;

    for (int rank = 0; rank < ranks->size; rank++) {
        for (int i = 0; i < count; i++) {
            const struct joined_rank *other =
                ranks->by_rank[control_peer_rank(rank, ranks->size, i)];

            peers[i] = (struct peer_address){other->request.member, other->listen_address};
        }
        send_reply(ranks->by_rank[rank], peers, count * sizeof(*peers));
    }
}
