/* A mux carries the control planes of a communicator and of all that are split from it, on one set
 * of connections. Its ranks are those of the communicator that init made. A frame for a control
 * plane starts with that communicator's token.
 *
 *     control   control   control        control          one for each communicator
 *          \       |       /                |
 *                 mux                      mux            one for each init
 *                   \                      /
 *                      the control thread                 one for the process
 *
 * This is for the control plane's own files. Every call needs the lock, unless it says otherwise.
 */
#ifndef CONTROL_MUX_H
#define CONTROL_MUX_H

#include "base/clock.h"
#include "control/control.h"
#include "control/survey.h"
#include "net/event_loop.h"

#define RECONNECT_PAUSE (20 * MILLISECOND)

/* Frames between muxes. contact.h has those between control planes. */
enum {
    MUX_HELLO = 1,  /* a struct hello; an initiator's first frame */
    MUX_ALLGATHER,  /* see bootstrap/allgather.c */
    MUX_DISCONNECT, /* the initiator needs the connection no more, and hangs up */
    MUX_CLOSING,    /* the sender has left its last communicator */
    MUX_QUESTION,   /* see survey.h */
    MUX_ANSWERS,
    MUX_FRAME_TYPES,
};

struct hello {
    uint64_t token;
    int32_t from;
    int32_t to;
};

struct mux_peer {
    struct socket_address address;
    struct connection *connection; /* the one that this rank initiated */
    int local_errno;               /* errno, if the last attempt to reach it failed at this end */
    int connect_errno;             /* why the last attempt ended, or 0 if it was hung up on */
    bool connect_failed;           /* it ended before it was authenticated */
    int64_t connect_tried_at;
    void *gathered; /* what it sent in init, until that is taken */
    size_t gathered_bytes;
    struct survey_peer survey;
};

struct control_mux {
    pthread_mutex_t lock;   /* guards the mux and its control planes */
    pthread_cond_t changed; /* the thread has dealt with something */
    uint64_t token;
    int rank;
    int size;
    union address address; /* where other hosts reach this rank, if there are any */
    struct event_loop loop;
    struct mux_peer *peers;
    struct control *controls; /* those that have not left */
    void *by_token;           /* a search tree of the same */
    int64_t next_audit;       /* of any of them */
    int holders;              /* those that have not been closed */
    struct surveys surveys;

    /* The control thread's. */
    bool is_served;
    void *nameplate;
    struct control_mux *next;
};

/* These three need no lock. A mux is opened for its first control plane, which then holds it. */
int control_mux_open(const struct control_job *job, const struct secret *secret,
                     struct control_mux **mux);
int control_mux_listen(struct control_mux *mux, const struct interface *interface,
                       struct listen_address *listen_address);
void control_mux_release(struct control_mux *mux);

int control_mux_add(struct control_mux *mux, struct control *control);

/* The last to leave closes the connections. It waits until they have delivered what was sent, or
 * if `is_hurried` only for a moment. It may release the lock meanwhile. */
void control_mux_remove(struct control_mux *mux, struct control *control, bool is_hurried);

/* Unless there is a connection, or one was tried just now. */
void control_mux_connect(struct control_mux *mux, int rank);

/* After news that the control plane's audit should look at. */
void control_mux_audit_soon(struct control_mux *mux, struct control *control);

/* Does what is due, and returns when to call again. */
int64_t control_mux_advance(struct control_mux *mux);

/* Releases the lock until something has happened, or the deadline. */
void control_mux_await(struct control_mux *mux, int64_t deadline);

#endif
