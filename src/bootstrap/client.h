/* A rank's side of the meeting. A failure of any rank, or of the meeting, fails the next call here
 * on every rank, with one message. */
#ifndef BOOTSTRAP_CLIENT_H
#define BOOTSTRAP_CLIENT_H

#include "bootstrap/address.h"
#include "bootstrap/protocol.h"
#include "net/event_loop.h"

#define TIME_FOR_NEWS (300 * MILLISECOND)

struct rendezvous {
    struct switchboard board;
    struct channel *channel; /* null once it has ended */
    struct channel ending;   /* what it was then */
    bool holds;              /* this rank started the meeting */
    bool was_hung_up_on;
    bool found_occupied; /* by another launch, at some try */
    bool welcomed;
    struct welcome welcome;
    struct failure failure;
    int64_t deadline;
    int32_t dialling; /* for the roll call: the rank that this one is trying to connect to, or -1 */
    void *answer;     /* where the awaited answer goes; null once it has come */
    size_t answer_bytes;
    int size;
    const struct control *parent; /* as in the venue */
};

/* The rounds of protocol.h, in order. Each returns once all ranks have come as far. Leave
 * afterwards, whatever the result. */
int rendezvous_join(struct rendezvous *rendezvous, const struct venue *venue,
                    const struct application *application, struct seating *seating);
int rendezvous_say_listening(struct rendezvous *rendezvous, const struct doors *doors,
                             struct introduction introductions[MAX_INTRODUCTIONS]);
int rendezvous_say_connected(struct rendezvous *rendezvous);
int rendezvous_say_finished(struct rendezvous *rendezvous);

/* Serves another switchboard once, and stops waiting for it if the meeting speaks. Returns the
 * meeting's failure, if one has come. */
int rendezvous_wait_beside(struct rendezvous *rendezvous, struct switchboard *other, int64_t until);

/* For an error that is most likely the echo of a peer's failure. Waits a moment for the meeting to
 * give the cause, and returns that, or else `code`. */
int rendezvous_explain(struct rendezvous *rendezvous, int code);

/* Tells the others of this rank's failure, if `code` is one that they do not know. Keeps the
 * error's message. */
void rendezvous_leave(struct rendezvous *rendezvous, int code, const char *who);

/* The same for a rank that failed before it was welcomed. It tries briefly, so that the others need
 * not wait for it in vain. */
void rendezvous_excuse(const struct venue *venue, int rank, int code, const char *who);

#endif
