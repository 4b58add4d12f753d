/* This is the bootstrap server's table of the ranks that have joined. It checks that they make a
 * communicator, names those that are late, and sends each what it must know of the others. */
#ifndef BOOTSTRAP_JOINED_RANKS_H
#define BOOTSTRAP_JOINED_RANKS_H

#include "bootstrap/protocol.h"
#include "net/connection.h"

struct joined_rank {
    struct join_request request;
    struct connection *connection; /* null once it has ended */
    struct listen_address listen_address;
    bool has_arrived; /* in this round, and awaits the reply */
    bool is_waiting;  /* for other ranks, as its PONG said */
    struct pong pong; /* its latest */
};

struct joined_ranks {
    int size; /* the largest that anyone claims */
    struct joined_rank *by_rank[MAX_RANKS];
};

int joined_ranks_add(struct joined_ranks *ranks, const struct join_request *request,
                     struct connection *connection);
void joined_ranks_free(struct joined_ranks *ranks);

/* A quick test of a newcomer. joined_ranks_check finds out who is odd, and how. */
bool joined_ranks_disagree_with(const struct joined_ranks *ranks,
                                const struct join_request *request);

/* An error unless all have come, agree, and fit their hosts. The calls below need that. */
int joined_ranks_check(const struct joined_ranks *ranks);

/* Each of these replies to every joined rank. */
int joined_ranks_send_join_reply(struct joined_ranks *ranks, union address server);
void joined_ranks_end_round(struct joined_ranks *ranks, bool sends_peers);

void joined_ranks_ping_late(const struct joined_ranks *ranks);

/* The error that names those who keep the others waiting. */
int joined_ranks_blame_late(const struct joined_ranks *ranks);

#endif
