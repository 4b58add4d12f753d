/* A contact is one peer as the control plane knows it, and these are the frames that peers send.
 * This is for the control plane's own files. Once its thread runs, every call needs its lock. */
#ifndef CONTROL_CONTACT_H
#define CONTROL_CONTACT_H

#include "base/clock.h"
#include "control/control.h"

#define RECONNECT_PAUSE (20 * MILLISECOND)
#define MAX_WATCH_GAP (100 * MILLISECOND) /* a longer gap between two tries counts for no more */

enum {
    CONTROL_HELLO = 1, /* a struct hello; an initiator's first frame */
    CONTROL_ALLGATHER, /* see bootstrap/allgather.c */
    CONTROL_FORMED,
    CONTROL_QUERY,
    CONTROL_STATUS,     /* a struct status */
    CONTROL_FAULT,      /* a struct fault */
    CONTROL_DISCONNECT, /* the initiator has no more queries, and hangs up */
    CONTROL_GOODBYE,    /* a struct status */
    CONTROL_CALLS,      /* a struct rank_calls */
    CONTROL_DEPARTURE,  /* a struct departure */
};

struct hello {
    uint64_t token;
    int32_t from;
    int32_t to;
};

struct contact {
    struct listen_address listen_address;
    struct connection *connection; /* the one that this rank initiated */
    enum presence presence;
    int local_errno; /* errno, if the last attempt to reach it failed at this end */
    int64_t connect_tried_at;
    int64_t asked_at; /* when the open query was last repeated; 0 if there is none */
    int64_t silent_for;
    int64_t answered_at;
    int64_t unreachable_from; /* the latest run of attempts that the network has defeated */
    int64_t unreachable_until;
    struct status *status;
    void *gathered; /* what it sent in init, until that is taken */
    size_t gathered_bytes;
};

/* The parts of control.c that the other files need. */
const struct status *control_own_status(struct control *control);
void control_raise_locked(struct control *control, int code, bool names_call);

/* To every rank that this one is connected to. */
void contact_broadcast(struct control *control, uint32_t type, const void *data, size_t bytes);

/* The same for what is sent again and again, which must not pile up for a stopped peer. */
void contact_broadcast_if_idle(struct control *control, uint32_t type, const void *data,
                               size_t bytes);

struct socket_address contact_address(const struct control *control, int rank);

/* Unless it has a connection, or one was tried just now. */
void contact_connect(struct control *control, int rank);

/* Asks for its status, unless that query is still open. */
void contact_query(struct control *control, int rank);

/* Takes a status or a goodbye. */
void contact_on_status(struct control *control, int rank, const struct frame *frame);

/* Records proof that the peer has ended, which a shrink needs for its quorum. */
void contact_note_end(struct control *control, int rank, enum presence presence);

/* Closes the connections made only for a query, once idle. Returns when to do so again. */
int64_t contact_hang_up_idle(struct control *control);

#endif
