/* This is what the parts of p2p share: p2p.c, which takes the calls; peer.c, which talks to one
 * peer; and matching.c, which pairs messages with receives. The p2p lock guards all of it. */
#ifndef P2P_PEER_H
#define P2P_PEER_H

#include "p2p/p2p.h"

enum header_kind { EAGER, RTS, CTS, CREDIT };

/* It travels as a message's signature. The payload of an RTS is the count, of a CTS the send's
 * number, and of a CREDIT the bytes given back. */
union p2p_header {
    struct {
        uint64_t tag : 32;
        uint64_t bytes : 20;
        uint64_t type : 8;
        uint64_t kind : 4;
    };
    uint64_t signature;
};

/* What is known of an eager message or an RTS. */
struct envelope {
    int peer;
    union p2p_header header;
    int64_t count;
    uint64_t number; /* of an RTS, among those of its sender */
};

/* A copy of one that came before its receive was ready. */
struct message {
    struct list kept;
    struct queued by_peer; /* these two while it is unexpected */
    struct queued by_tag;
    struct envelope envelope;
    char payload[];
};

/* The long messages of one direction, which flow one at a time in the order of their CTS. */
struct long_messages {
    struct list requests;
    bool is_flowing;    /* the first of them */
    uint64_t announced; /* by an RTS, so far */
    struct flow flow;
};

struct p2p_peer {
    int rank;
    struct link *link; /* for headers; null if the peer is this rank */
    int listeners;     /* ready requests that wait for a header from it */
    bool is_active;
    struct list active;

    struct list outgoing; /* sends that wait for room on the link */
    struct list flushing; /* eager sends that the link still needs this rank's help with */
    size_t credit_used;
    size_t credit_owed;
    struct long_messages long_messages[2]; /* by whether this rank sends */
};

static inline size_t p2p_bytes(const struct p2p_call *call)
{
    return call->count * type_size(call->type);
}

static inline size_t envelope_payload_bytes(const struct envelope *envelope)
{
    return envelope->header.kind == EAGER ? envelope->count * type_size(envelope->header.type) : 0;
}

static inline uint64_t queue_key(int peer, uint64_t tag_or_number)
{
    return tag_or_number * (MAX_RANKS + 1) + (uint64_t)(peer + 1);
}

static inline struct p2p_request *request_of(struct queued *queued)
{
    return queued ? ITEM_OF(queued, struct p2p_request, queued) : NULL;
}

/* ---- peer.c ---- */

int peer_open(struct p2p *p2p, int rank);
void peer_close(struct p2p_peer *peer); /* also takes null */

/* Takes a ready send that is the next of its tag. */
void peer_add_send(struct p2p *p2p, struct p2p_request *send);

/* Counts a ready receive that has no message yet, or ceases to. */
void peer_count_receive(struct p2p *p2p, int rank, int change);

/* Takes a ready receive and its message. */
int peer_add_receive(struct p2p *p2p, struct p2p_request *receive, const struct envelope *envelope,
                     const char *payload);

/* A turn has two halves, so that all peers can be sent to first. */
int peer_send(struct p2p *p2p, struct p2p_peer *peer);
int peer_advance(struct p2p *p2p, struct p2p_peer *peer);
bool peer_is_idle(const struct p2p_peer *peer);

/* These read some of the headers that have come: those that requests wait for, or a linkful. */
int peer_read_wanted(struct p2p *p2p, struct p2p_peer *peer);
int peer_drain(struct p2p *p2p, struct p2p_peer *peer);

void peer_log_stranded(const struct p2p *p2p, const struct p2p_peer *peer);
void peer_give_up(struct p2p_peer *peer);

/* ---- matching.c ---- */

void matching_post(struct p2p *p2p, struct p2p_request *request);
int matching_make_ready(struct p2p *p2p, struct p2p_request *request);

/* The send, not yet ready, that a ready request waits for; or null. */
const struct p2p_request *matching_find_obstacle(const struct p2p *p2p,
                                                 const struct p2p_request *request);

/* Gives a message to the oldest receive that it suits, or else keeps it. */
int matching_deliver(struct p2p *p2p, const struct envelope *envelope, const char *payload);

void matching_log_kept(const struct p2p *p2p);
void matching_free_kept(struct p2p *p2p);

#endif
