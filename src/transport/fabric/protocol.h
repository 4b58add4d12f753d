/* This header defines the fabric's wire protocol, and the state that its files share.
 *
 * Every message begins with a header, which arrives in one of a few receives that are always posted
 * (mux.c). A short payload is sent eagerly, with its header. A long one is a tagged message
 * whose receive is posted as soon as the header is seen, straight into the program's output if that
 * is exposed. So no payload waits long for its receive, which on some providers would block all
 * that is behind it. Some providers cannot safely take a payload that comes before its receive at
 * all (provider.h). There the sender holds it back until it gets a clear-to-send (CTS).
 *
 *   short           | long       | long, with CTS | put with a signal    | leaving
 *   DATA+payload -> | DATA ->    | DATA ->        | KEY_WANTED -> (once) | GOODBYE ->
 *                   | payload -> |         <- CTS |               <- KEY |   <- GOODBYE_ACK
 *                   |            | payload ->     | RMA write ->         |   <- ACK, if data
 *        <- CREDITS | <- CREDITS |     <- CREDITS | SIGNAL_SET ->        |      came later
 *                   |            |                |         <- SIGNALLED |
 *   (fabric_link.c)                                 (fabric_access.c)      (fabric_flush.c)
 *
 * A shared endpoint does no RMA, nor does a window that could not be registered (NO_KEY). There
 * puts and gets travel as short messages (fabric_copy.c).
 *
 * Every header also returns credits and acknowledges data, so CREDITS and ACK seldom travel alone.
 */
#ifndef TRANSPORT_FABRIC_PROTOCOL_H
#define TRANSPORT_FABRIC_PROTOCOL_H

#include "transport/fabric/fabric.h"
#include "transport/fabric/mux.h"

#define SHORT_PAYLOAD (64 * KIB) /* unless the provider wants less */

/* A message costs credits by its length, and a link may have CREDITS outstanding. That bounds what
 * a receiver must hold to MAX_UNRELEASED messages, or four full ones. */
enum { CREDITS = 128, FULL_COST = CREDITS / 4, MIN_COST = 4, MAX_UNRELEASED = CREDITS / MIN_COST };

enum kind {
    KIND_DATA,
    KIND_CTS, /* `sequence` and `tag` are the message's; `signature` is this endpoint's rank */
    KIND_CREDITS,
    KIND_KEY_WANTED,
    KIND_KEY, /* `signature` is the window's key, and `remote_offset` its address */
    KIND_NO_KEY,
    KIND_SIGNAL_SET, /* `signature` is the value, and `remote_offset` the offset */
    KIND_SIGNAL_ADD,
    KIND_SIGNALLED,
    KIND_PUT, /* `remote_offset` is where the payload goes */
    KIND_PUT_DONE,
    KIND_GET, /* `signature` is how many bytes are wanted from `remote_offset` */
    KIND_GOT,
    KIND_ACK,
    KIND_GOODBYE, /* `sequence` is how many messages the sender has posted to the receiver */
    KIND_GOODBYE_ACK,
};

struct header {
    uint64_t token;
    uint64_t sequence;
    uint64_t signature;
    uint64_t returned; /* all the credits that the sender has given back on this link */
    uint64_t arrived;  /* all the receiver's messages, on any lane, that the sender has had whole */
    uint64_t tag;      /* of a long payload */
    int64_t remote_offset;
    uint32_t bytes;
    uint16_t source;
    uint8_t lane;
    uint8_t kind;
};

/* In a transfer's storage the header ends, and the payload starts, at this offset. */
enum { PAYLOAD_OFFSET = CACHE_LINE };

struct arrival {
    struct transfer *transfer; /* null until the payload is here */
    const char *payload;
    uint64_t signature;
    size_t bytes;
};

struct fabric_link {
    struct link link;
    struct fabric *fabric;
    int lane;
    uint64_t posted;   /* messages */
    uint64_t spent;    /* credits, in all */
    uint64_t refunded; /* of those, by the peer */
    int sends_under_way;
    struct transfer *reserved;
    struct transfer *awaiting_cts[MAX_UNRELEASED];
    uint64_t released; /* messages of the peer's */
    uint64_t returned; /* their credits */
    uint64_t returned_and_told;
    uint64_t exposed_signature;
    char *exposed;
    size_t exposed_bytes;
    struct arrival arrivals[MAX_UNRELEASED];

    /* One-sided access, on the last lane. */
    bool asked_for_key;
    bool has_key;
    bool copies; /* the peer's window has no key */
    struct remote_memory window;
    uint64_t signals_sent;
    uint64_t signals_applied;
    struct access *copying; /* the access whose messages are under way, without RMA */
    int pieces_under_way;
    size_t first_offset; /* of that access */
};

enum peer_state { PEER_UNHEARD, PEER_ACTIVE, PEER_CLOSING, PEER_CLOSED };

/* The counts are of data messages, on all lanes together. */
struct fabric_peer {
    uint64_t posted;
    uint64_t acked;
    uint64_t arrived;
    uint64_t arrived_and_told;
    uint64_t arrived_long_ago; /* when fabric_ack_overdue last looked */
    uint64_t ack_up_to;        /* the peer is waiting to hear of this many */
    enum peer_state state;
    bool said_goodbye; /* we did, and have posted nothing since */
    bool owes_goodbye_ack;
    atomic_bool has_left; /* it has said goodbye */
    bool forgotten;
};

struct fabric {
    struct fabric_job job;
    struct fabric_mux *mux;
    pthread_mutex_t *lock;     /* the mux's, which guards everything below, and the links */
    struct endpoint *endpoint; /* the mux's */
    struct fabric *next;       /* of the mux */
    struct fabric_mux *parts;  /* for a communicator from init: what its parts share, or null */
    int *endpoint_ranks;       /* by rank */
    size_t short_payload;
    struct doorbell *doorbells; /* this rank's, by traffic; null until it is attached */
    char *window;
    size_t window_bytes;
    struct fabric_link **links; /* by peer, then lane */
    struct fabric_peer *peers;
    uint64_t acked_at_last_flush;
    int broken_peer; /* the first that a payload failed to reach or come from, or -1 */
    bool is_shut;
    char broken_reason[ERROR_TEXT_BYTES / 2];
};

_Static_assert(sizeof(struct header) <= PAYLOAD_OFFSET, "the header fits before the payload");

static inline struct header *header_of(struct transfer *transfer)
{
    return (struct header *)(transfer->storage + PAYLOAD_OFFSET) - 1;
}

static inline struct fabric_peer *peer_of(const struct fabric_link *link)
{
    return &link->fabric->peers[link->link.peer];
}

static inline struct transfer *fabric_take(struct fabric *fabric, size_t payload_bytes)
{
    return endpoint_take(fabric->endpoint, fabric, PAYLOAD_OFFSET + payload_bytes);
}

/* After anything that a wait on the link may be for. */
static inline void fabric_link_announce(const struct fabric_link *link)
{
    if (link->fabric->doorbells)
        doorbell_ring(&link->fabric->doorbells[lane_traffic(link->lane, link->fabric->job.lanes)]);
}

/* These are called with the lock held. A control message is a header of any kind but DATA. */
bool fabric_on_header(struct fabric *fabric, struct transfer *transfer); /* false if refused */
struct fabric_link *fabric_link_find(struct fabric *fabric, int peer, int lane);
void fabric_link_on_data(struct fabric_link *link, struct transfer *transfer);
void fabric_link_on_cts(struct fabric_link *link, uint64_t sequence);
void fabric_link_send_control(struct fabric_link *link, struct header header);
void fabric_link_send_short(struct fabric_link *link, struct header header, const char *payload);
void fabric_note_break(struct fabric *fabric, int peer, const char *reason); /* the first counts */
void fabric_link_fall_silent(struct fabric_link *link, const struct transfer *transfer);
void fabric_access_on_header(struct fabric_link *link, const struct header *header);
void fabric_copy_on_header(struct fabric_link *link, const struct header *header);
int fabric_copy(struct fabric_link *link, struct access *access); /* a turn; an enum progress */
void fabric_flush_on_header(struct fabric_link *link, const struct header *header);
void fabric_count_arrival(struct fabric_link *link);
void fabric_ack_overdue(struct fabric *fabric);

#endif
