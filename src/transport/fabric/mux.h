/* A mux owns an endpoint. It hands each header to the fabric whose token it bears, and has a thread
 * that makes progress while the program does not.
 *
 * Only closing an endpoint takes a buffer back from the provider for certain. So a communicator
 * from init has a mux to itself, lends it the program's buffers, and closes it on a failure. All
 * that are split from that communicator share a second mux, which must outlive the failure of any
 * one. It is given only buffers of our own, which costs each long message a copy at either end. */
#ifndef TRANSPORT_FABRIC_MUX_H
#define TRANSPORT_FABRIC_MUX_H

#include <pthread.h>

#include "transport/fabric/fabric.h"

struct fabric_mux {
    pthread_mutex_t lock; /* guards the rest, and the fabrics */
    struct endpoint *endpoint;
    bool is_shared;
    size_t capacity; /* the longest message */
    size_t short_payload;
    struct fabric *fabrics; /* those that have not been shut */
    int ack_rounds;         /* that are left before every arrival has been acked */
    int users;              /* the endpoint is shut after the last of these, */
    int holders;            /* and freed after the last of these */

    bool has_thread;
    pthread_t thread;
    int wakeup;          /* an eventfd */
    bool is_watching;    /* the thread waits for the endpoint, or has been woken to */
    bool polled;         /* by a thread that is not about to sleep, since the thread last looked */
    int64_t listened_at; /* when one last polled that was */
};

/* The caller is a user and a holder, also after a failure if `*mux` is set. A shared mux is opened
 * on the provider of `model`, with that one's lock held. */
int fabric_mux_open(struct provider_search *search, const struct fabric_site *site,
                    const struct fabric_job *job, struct fabric_mux **mux);
int fabric_mux_open_shared(const struct fabric_mux *model, struct fabric_mux **mux);

/* These need the lock. */
int fabric_mux_start(struct fabric_mux *mux); /* may be repeated */
bool fabric_mux_progress(struct fabric_mux *mux);
void fabric_mux_end_use(struct fabric_mux *mux);

void fabric_mux_release(struct fabric_mux *mux); /* without the lock; also takes null */

#endif
