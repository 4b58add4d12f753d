/* A contact is one peer as a control plane knows it, and these are the frames that control planes
 * send. This is for the control plane's own files. Every call needs the mux's lock. */
#ifndef CONTROL_CONTACT_H
#define CONTROL_CONTACT_H

#include "control/mux.h"

#define MAX_WATCH_GAP (100 * MILLISECOND) /* a longer gap between two tries counts for no more */

/* What follows the token. */
enum {
    CONTROL_FORMED = MUX_FRAME_TYPES,
    CONTROL_QUERY,
    CONTROL_STATUS,    /* a struct status */
    CONTROL_ABSENT,    /* answers a query about a communicator that the mux has left */
    CONTROL_FAULT,     /* a struct fault */
    CONTROL_GOODBYE,   /* a struct status */
    CONTROL_CALLS,     /* a struct rank_calls */
    CONTROL_DEPARTURE, /* a struct departure */
};

struct contact {
    int mux_rank;
    enum presence presence;
    int64_t asked_at; /* when the open query was last repeated; 0 if there is none */
    int64_t asked_on; /* when the connection was opened that the query went on */
    int64_t silent_for;
    int64_t answered_at;
    int64_t unreachable_from; /* the latest run of attempts that the network has defeated */
    int64_t unreachable_until;
    struct status *status;
};

/* The parts of control.c that the other files need. */
const struct status *control_own_status(struct control *control);
void control_raise_locked(struct control *control, int code, bool names_call);
void control_on_frame(struct control *control, struct connection *connection,
                      const struct frame *frame);

static inline struct mux_peer *contact_peer(const struct control *control, int rank)
{
    return &control->mux->peers[control->contacts[rank].mux_rank];
}

/* The rank at the other end, or -1 if that is unknown or not in this communicator. */
static inline int contact_rank(const struct control *control, const struct connection *connection)
{
    return connection->peer < 0 ? -1 : control->rank_of[connection->peer];
}

/* The one that this rank initiated, or null. */
static inline struct connection *contact_connection(const struct control *control, int rank)
{
    return control->has_left ? NULL : contact_peer(control, rank)->connection;
}

void contact_send(const struct control *control, struct connection *connection, uint32_t type,
                  const void *data, size_t bytes);

/* If there is one. */
void contact_send_fault(const struct control *control, struct connection *connection);

/* To every rank that this one is connected to. */
void contact_broadcast(struct control *control, uint32_t type, const void *data, size_t bytes);

/* The same for what is sent again and again, which must not pile up for a stopped peer. */
void contact_broadcast_if_idle(struct control *control, uint32_t type, const void *data,
                               size_t bytes);

/* Connects, if need be. Returns 0 once the connection is authenticated, this, or an error code. */
enum { CONTACT_CONNECTING = 1 };
int contact_reach(struct control *control, int rank);

/* Adds to the thread's error which address was tried and what came of it, if the latest attempt to
 * connect has not succeeded. */
void contact_explain_attempt(const struct control *control, int rank);

/* Asks for its status, unless that query is still open. */
void contact_query(struct control *control, int rank);

/* Takes a status or a goodbye. */
void contact_on_status(struct control *control, int rank, const struct frame *frame);

/* Records proof that the peer has ended, which a shrink needs for its quorum. */
void contact_note_end(struct control *control, int rank, enum presence presence);

/* It is gone, perhaps in good order: no fault unless somebody waits for it. Also takes -1. */
void contact_note_absence(struct control *control, int rank);

/* Whether the peer's goodbye would come on this connection, so that an end without is its death. */
bool contact_is_watched(const struct control *control, const struct connection *connection);

/* For a connection that this rank initiated. */
int64_t contact_needs_until(const struct control *control, const struct connection *connection);

#endif
