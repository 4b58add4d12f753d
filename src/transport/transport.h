/* The transport holds a rank's links to all its peers: shm links within a host, and fabric links
 * otherwise. A pair of ranks has several lanes, each a link of its own. */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include "transport/fabric/fabric.h"
#include "transport/link.h"
#include "transport/shm/segment.h"

enum { MAX_LANES = 4, MAX_RANKS = 4096, MAX_LOCAL_RANKS = 256 };

/* The same on every rank, so algorithms and slices may depend on it. */
struct transport_shape {
    int size;
    int max_local_ranks; /* the most ranks that share memory anywhere */
    int lanes;           /* of the collectives */
    size_t shm_bytes;    /* what a message within a host should not exceed */
    size_t fabric_bytes; /* and one between hosts */
    size_t pool_bytes; /* what a lane may have staged for all local peers; 0 if links have slots */
};

struct transport_shape transport_shape(int size, int max_local_ranks);

static inline bool transport_uses_fabric(const struct transport_shape *shape)
{
    return shape->max_local_ranks < shape->size;
}

/* The limit that holds on every link. */
static inline size_t transport_message_bytes(const struct transport_shape *shape)
{
    return MIN(shape->shm_bytes, shape->fabric_bytes);
}

/* "window", "fabric" or "mixed". */
const char *transport_backend_name(const struct transport_shape *shape);

struct transport_job {
    struct transport_shape shape;
    uint64_t token;
    int rank;
    const bool *shares_memory; /* by rank; true for this one */
    size_t window_bytes;
    struct fabric_site site;        /* needed only in init, if the shape uses the fabric */
    struct provider_search *search; /* likewise */
};

/* Plain data: ranks exchange it. */
struct transport_info {
    uint64_t fd_socket;
    struct provider_choice choice;
    struct endpoint_info endpoint;
};

struct transport {
    struct transport_shape shape;
    int rank;
    int local_size;     /* the ranks that share memory with this one, itself included */
    int *local_rank_of; /* by rank: its number in the segment, or -1 */
    struct segment *segment;
    struct doorbell *doorbells; /* this rank's, by traffic */
    struct pool pools[MAX_LANES + EXTRA_LANES];
    struct fabric *fabric;
    _Atomic(struct link *) *links; /* by rank, then lane */
};

/* To set up, call transport_open, exchange the infos, call transport_learn for each rank, and then
 * transport_connect. Once all ranks have connected, call transport_attach. `transport` starts
 * zeroed and can be closed at any point. */
int transport_open(struct transport *transport, const struct transport_job *job,
                   struct transport_info *info);
void transport_learn(struct transport *transport, int rank, const struct transport_info *info);
int transport_connect(struct transport *transport);
int transport_attach(struct transport *transport);
void transport_close(struct transport *transport);

/* Before connecting: starts again with the fabric, from where the job's search now stands. */
int transport_reopen_fabric(struct transport *transport, const struct transport_job *job,
                            struct transport_info *info);

/* The first two of those for a part of a split, which shares what it can with its parent.
 * `parent_ranks` has each rank's number there. Learning may come after connecting. */
int transport_open_part(struct transport *transport, const struct transport_job *job,
                        const struct transport *parent, const int *parent_ranks,
                        struct endpoint_info *endpoint);
void transport_learn_part(struct transport *transport, int rank,
                          const struct endpoint_info *endpoint);

/* Made on first use. */
int transport_link(struct transport *transport, int peer, int lane, struct link **link);

/* A rank's window as mapped here, or null. */
char *transport_window(const struct transport *transport, int rank);

/* After a store to a window that is mapped here. */
static inline void transport_announce(const struct transport *transport, int rank)
{
    doorbell_ring(
        &segment_doorbells(transport->segment, transport->local_rank_of[rank])[TRAFFIC_P2P]);
}

uint64_t transport_bytes_sent(const struct transport *transport, int peer);

/* Every wait on a link calls this. True if anything moved. */
static inline bool transport_progress(struct transport *transport)
{
    return transport->fabric && fabric_progress(transport->fabric);
}

/* A failure that would otherwise show only as silence, with its message set; or 0. */
int transport_failure(struct transport *transport);

/* One turn of the wait before closing; returns an enum progress. It is done once all that this rank
 * sent is known to have arrived. Until then `peer` is a rank that may lack some of it; a failed
 * transfer leaves it stuck, and shows in transport_failure. It also acks what this rank received.
 */
int transport_flush(struct transport *transport, int *peer);

/* A flush no longer waits for this peer, which has left. */
void transport_forget(struct transport *transport, int peer);

/* After a flush, blocks until the peers have heard our acks, since closing can discard them; but
 * for a quarter of a second at most. */
void transport_linger(struct transport *transport);

/* Takes back for good all that was lent or exposed. Afterwards only a peer's write to device
 * memory, begun earlier, can still touch the program's buffers. */
void transport_give_up(struct transport *transport);

#endif
