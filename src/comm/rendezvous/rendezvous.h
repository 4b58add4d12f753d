/* A rank's side of the meeting. A failure of any rank, or of the meeting, fails the next call here
 * on every rank, with one message. */
#ifndef COMM_RENDEZVOUS_RENDEZVOUS_H
#define COMM_RENDEZVOUS_RENDEZVOUS_H

#include "comm/rendezvous/protocol.h"
#include "comm/rendezvous/venue.h"
#include "comm/wire/switchboard.h"

struct rendezvous {
    struct switchboard board;
    struct channel *channel; /* null once it has ended */
    struct channel ending;   /* what it was then */
    bool holds;              /* this rank started the meeting */
    bool was_hung_up_on;
    bool welcomed;
    struct welcome welcome;
    struct failure failure;
    int64_t deadline;
    void *answer; /* where the awaited answer goes; null once it has come */
    size_t answer_bytes;
    int size;
};

/* Returns once all ranks have joined. `roster` has room for them. Leave afterwards, whatever the
 * result. */
int rendezvous_join(struct rendezvous *rendezvous, const struct venue *venue,
                    const struct application *application, struct roster *roster);

/* Gives every rank's `bytes`, by rank. With none, it is a barrier. */
int rendezvous_share(struct rendezvous *rendezvous, const void *own, size_t bytes, void *all);

/* The last barrier. */
int rendezvous_finish(struct rendezvous *rendezvous);

/* Listens for a while, or just once if that is 0, and returns the meeting's failure if one comes.
 */
int rendezvous_listen(struct rendezvous *rendezvous, int64_t duration);

/* Tells the others of this rank's failure, if `code` is one that they do not know. Keeps the
 * error's message. */
void rendezvous_leave(struct rendezvous *rendezvous, int code, const char *who);

/* The same for a rank that failed before it was welcomed. It tries briefly, so that the others need
 * not wait for it in vain. */
void rendezvous_excuse(const struct venue *venue, int rank, int code, const char *who);

#endif
