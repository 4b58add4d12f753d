/* This module moves a communicator's sends and receives, on links apart from the collectives'.
 *
 *     eager:   sender  -- header + payload -->  receiver, which keeps a copy if no receive is ready
 *
 *     long:    sender  -- RTS (ready to send) -->  receiver
 *                     <-- CTS (clear to send) --   once the matching receive is ready
 *                      == payload ==>              as a broadcast between the two; see flow.h
 *
 * A long payload does not enter a link until its receive is ready, so it never blocks the messages
 * behind it. Credit bounds the receiver's copies of eager messages: each spends some of its
 * sender's, which comes back once it has been received. A sender that has run out sends even a
 * short message by RTS and CTS.
 *
 * All calls are thread-safe, and none waits for a peer. */
#ifndef P2P_P2P_H
#define P2P_P2P_H

#include <pthread.h>

#include "device_emu/stream.h"
#include "p2p/flow.h"
#include "p2p/queues.h"

enum { ANY_PEER = -1 };

/* Besides an enum progress: the group is stuck, but other messages have moved. */
enum { P2P_OTHERS_MOVED = PROGRESS_STUCK + 1 };

/* What the program asks for. */
struct p2p_call {
    bool sends;
    HcclDataType type;
    int peer; /* a receive's becomes the sender once it is matched */
    int tag;
    int64_t count;
    void *buffer;
    int *sender; /* where a receive reports it, or null */
};

/* The maker fills in the first two fields. It must stay where it is from p2p_post until it is done,
 * or p2p has stopped. */
struct p2p_request {
    struct p2p_call call;
    struct p2p_group *group;

    bool is_done;
    bool is_released;        /* a send that no longer waits for an earlier one */
    uint64_t number;         /* a receive's among all; then, if long, among those of its sender */
    struct queued queued;    /* to be matched; or in one of its peer's lists */
    struct message *message; /* that a receive was matched with before it was ready, or null */
};

/* Requests that become ready together, and are awaited together. The rest starts zeroed. */
struct p2p_group {
    struct p2p_request *requests;
    int count;

    bool is_ready; /* until then the buffers are not touched */
    bool has_moved;
    int done; /* so many of the first are */
};

/* Starts zeroed. */
struct p2p {
    pthread_mutex_t lock;
    struct transport *transport;
    bool stopped;
    struct p2p_peer **peers; /* by rank; each is made on first use */
    bool has_all_peers;
    struct list active;  /* the peers that ready requests wait for */
    int wildcards;       /* ready receives from any peer that have no message yet */
    size_t eager_credit; /* bytes, for each peer */
    struct list kept;    /* all copies of messages, oldest first */
    uint64_t moves;
    struct flow_plans plans;

    /* By peer and tag. */
    struct queues sends;      /* that are not ready, or behind one that is not */
    struct queues receives;   /* that have no message yet */
    struct queues unexpected; /* messages that have no receive yet; also under ANY_PEER */
    uint64_t receives_posted;

    struct queues long_sends; /* that wait for their CTS, by peer and number */
};

void p2p_open(struct p2p *p2p, struct transport *transport);
void p2p_close(struct p2p *p2p);

/* Gives the requests their places in the order of matching. A failure stops p2p. */
int p2p_post(struct p2p *p2p, struct p2p_request *requests, int count);

/* Makes the group ready, and gives all that are ready a turn. Returns an enum progress for the
 * group, or an error code, which stops p2p. If the group is not done, `awaited` becomes its first
 * call that is not. */
int p2p_progress(struct p2p *p2p, struct p2p_group *group, struct p2p_call *awaited);

/* If the group waits for a send of this rank's that is not ready: where `locate` says that send's
 * group is. That group stays unready during the call. */
struct stream_point p2p_find_obstacle(struct p2p *p2p, const struct p2p_group *group,
                                      struct stream_point (*locate)(const struct p2p_group *));

/* After a failure: no request or buffer is touched again. */
void p2p_stop(struct p2p *p2p);

/* Warns of the messages that no receive has taken: those that have come, and those to a local peer
 * that has left. For the end, after transport_give_up. */
void p2p_log_unreceived(struct p2p *p2p);

#endif
