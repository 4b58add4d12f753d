/* The ranks that have come to a meeting: whether they make a communicator, and what each is told
 * of the others. */
#ifndef BOOTSTRAP_JOINED_RANKS_H
#define BOOTSTRAP_JOINED_RANKS_H

#include "bootstrap/protocol.h"
#include "net/connection.h"

struct guest {
    struct application application;
    struct channel *channel; /* null once it has ended */
    struct doors doors;
    bool has_spoken;  /* and awaits the answer */
    bool is_waiting;  /* for other ranks, as it said at the roll call */
    int32_t dialling; /* the rank that it was trying to connect to then, or -1 */
};

struct guests {
    int size; /* the largest that anyone claims */
    struct guest *by_rank[MAX_RANKS];
};

int guests_add(struct guests *guests, const struct application *application,
               struct channel *channel);
void guests_free(struct guests *guests);

/* A quick test of a newcomer. guests_check finds out who is odd, and how. */
bool guests_disagree_with(const struct guests *guests, const struct application *application);

/* An error unless all have come, agree, and fit their hosts. The calls below need that. */
int guests_check(const struct guests *guests);

/* Each of these answers every guest. */
int guests_send_seating(struct guests *guests);
void guests_send_introductions(struct guests *guests);
void guests_send_go_ahead(struct guests *guests);

void guests_call_roll(const struct guests *guests);

/* The error that names those who keep the others waiting. */
int guests_blame_late(const struct guests *guests);

#endif
