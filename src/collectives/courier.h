/* Sends and receives, on lanes of their own.
 *
 * A send begins as an envelope with its tag. A short payload travels in the envelope, and is put
 * aside if no receive is ready for it. A long one waits for the receiver's go-ahead, and then flows
 * through an engine as a broadcast between the two ranks; so it holds up nothing until it can move.
 *
 * All calls are thread-safe, and none waits for a peer. */
#ifndef COLLECTIVES_COURIER_H
#define COLLECTIVES_COURIER_H

#include <pthread.h>

#include "collectives/flow.h"

enum { ANY_PEER = -1 };

enum errand_stage {
    ERRAND_QUEUED,    /* it has its place in the order of matching, but its buffer is not ready */
    ERRAND_READY,     /* a send has yet to post its envelope; a receive has yet to be matched */
    ERRAND_ANNOUNCED, /* a long send waits for the go-ahead; its receive has yet to give it */
    ERRAND_CLEARED,   /* a long send has the go-ahead */
    ERRAND_FLOWING,
    ERRAND_SETTLING, /* a short send has been posted */
    ERRAND_DONE,
};

/* A send or a receive. It must stay where it is from courier_accept until it is done, or
 * the courier has stopped. */
struct errand {
    bool sends;
    HcclDataType type;
    int peer; /* a receive's becomes the sender once it is matched */
    int tag;
    int64_t count;
    void *buffer;
    int *sender; /* where a receive reports it, or null */

    enum errand_stage stage;
    uint64_t number; /* among the long sends from its sender to its receiver */
    uint64_t moves;
    struct errand *next;
};

struct courier {
    pthread_mutex_t lock;
    struct transport *transport;
    bool stopped;
    struct errand *errands; /* in order of acceptance */
    struct letter *unclaimed;
    struct correspondent **correspondents; /* by rank; made on first use */
    struct flow_plans plans;
    uint64_t moves;
};

/* What a turn found. */
struct courier_news {
    uint64_t moves; /* grows whenever one of these errands has moved */
    int unfinished; /* the index of the first errand that is, or -1 */
    int peer;       /* that errand's */
};

/* `courier` starts zeroed. */
void courier_open(struct courier *courier, struct transport *transport);
void courier_close(struct courier *courier);

/* Gives the errands their places in the order of matching: all, or none. */
int courier_accept(struct courier *courier, struct errand *errands, int count);

/* Takes back those of the errands that were accepted. None has been made ready. */
void courier_withdraw(struct courier *courier, struct errand *errands, int count);

/* Makes the errands ready, and gives all that are ready a turn. A failure stops the courier. */
int courier_advance(struct courier *courier, struct errand *errands, int count,
                    struct courier_news *news);

/* After a failure: no errand's buffer is touched again. */
void courier_stop(struct courier *courier);

#endif
