#include "transport/transport.h"

#include <stdlib.h>

#include "transport/shm/shm_link.h"

#define POOL_SLACK (4 * KIB) /* for starting each message on a cache line */

/* What a link's own buffers may hold, if so many links share an allowance. */
static size_t share_of(size_t allowance, int links, size_t least, size_t most)
{
    return CLAMP(allowance / MAX(links, 1) / (4 * KIB) * (4 * KIB), least, most);
}

/* A message has at least one element for each rank. */
_Static_assert(MAX_RANKS * 16 <= 64 * KIB, "the shortest limit below has room for the widest");

struct transport_shape transport_shape(int size, int max_local_ranks)
{
    /* Within a host a message should stay in a core's cache until it is read. A job of two ranks
     * has no pool: it is faster with the slots that shm_link.c describes. */
    struct transport_shape shape = {size,
                                    max_local_ranks,
                                    .lanes = 2,
                                    .shm_bytes = (size > 2 ? 128 : 256) * KIB,
                                    .fabric_bytes = SIZE_MAX,
                                    .pool_bytes = size > 2 ? MIB : 0};

    if (!transport_uses_fabric(&shape))
        return shape;

    /* Longer trips need more slices in flight. A large host has that from its many ranks. */
    shape.lanes = size > 2 && max_local_ranks < 8 ? MAX_LANES : 2;
    shape.fabric_bytes = share_of(2 * MIB, (size - 1) * shape.lanes,
                                  max_local_ranks > 2 ? 128 * KIB : 64 * KIB, MAX_FABRIC_MESSAGE);

    /* Only a part of each message within a host goes on across the network. So those are made
     * longer, to keep the network's long. */
    shape.shm_bytes = max_local_ranks > 1 ? 512 * KIB : shape.fabric_bytes;
    shape.pool_bytes = max_local_ranks > 1 ? 4 * MIB / shape.lanes : 0;
    return shape;
}

/* Eager messages may lie unread for good, so the header lane has slots whatever the others have. */
static size_t slot_bytes(const struct transport_shape *shape)
{
    return shape->size == 2 && !transport_uses_fabric(shape)
               ? shape->shm_bytes
               : share_of(336 * KIB, shape->max_local_ranks - 1, 4 * KIB, 32 * KIB);
}

const char *transport_backend_name(const struct transport_shape *shape)
{
    if (!transport_uses_fabric(shape))
        return "window";
    return shape->max_local_ranks > 1 ? "mixed" : "fabric";
}

static int all_lanes(const struct transport *transport)
{
    return transport->shape.lanes + EXTRA_LANES;
}

static int open_tables(struct transport *transport, const struct transport_job *job)
{
    const struct transport_shape *shape = &job->shape;

    transport->shape = *shape;
    transport->rank = job->rank;
    transport->local_rank_of = calloc(shape->size, sizeof(int));
    transport->links =
        calloc((size_t)shape->size * all_lanes(transport), sizeof(*transport->links));
    if (!transport->local_rank_of || !transport->links)
        return error_no_memory("the links");
    for (int rank = 0; rank < shape->size; rank++)
        transport->local_rank_of[rank] = job->shares_memory[rank] ? transport->local_size++ : -1;
    return 0;
}

static int open_segment(struct transport *transport, const struct transport_job *job,
                        struct local_peers *local_peers)
{
    const struct transport_shape *shape = &job->shape;
    size_t half_bytes = shape->pool_bytes ? shape->pool_bytes + POOL_SLACK : 0;
    size_t spare_bytes = shape->pool_bytes ? shape->shm_bytes : 0;
    struct segment_shape segment = {.self = transport->local_rank_of[job->rank],
                                    .size = transport->local_size,
                                    .lanes = all_lanes(transport),
                                    .area_bytes = shm_link_area_bytes(slot_bytes(shape)),
                                    .pool_bytes = 2 * half_bytes,
                                    .spare_bytes = transport->local_size * spare_bytes,
                                    .window_bytes = job->window_bytes};

    _Static_assert(PAYLOAD_LANE == EXTRA_LANES - 1, "the spares follow the last pool");
    for (int lane = 0; lane < all_lanes(transport); lane++)
        transport->pools[lane].half_bytes = half_bytes;
    transport->pools[shape->lanes + PAYLOAD_LANE].spare_bytes = spare_bytes;
    return segment_open(&segment, job->token, local_peers, &transport->segment);
}

static struct fabric_job fabric_job_of(const struct transport *transport, uint64_t token)
{
    return (struct fabric_job){.token = token,
                               .rank = transport->rank,
                               .size = transport->shape.size,
                               .lanes = all_lanes(transport),
                               .capacity = transport->shape.fabric_bytes};
}

int transport_open(struct transport *transport, const struct transport_job *job,
                   struct transport_info *info)
{
    struct local_peers *local_peers;

    TRY(open_tables(transport, job));
    int code = local_peers_open(transport->local_rank_of[job->rank], transport->local_size,
                                &local_peers, &info->fd_socket)
                   ?: open_segment(transport, job, local_peers);
    local_peers_release(local_peers);
    TRY(code);
    for (int local_rank = 0; local_rank < transport->local_size; local_rank++)
        transport->segment->peer_of[local_rank] = local_rank;
    return transport_uses_fabric(&job->shape) ? transport_reopen_fabric(transport, job, info) : 0;
}

int transport_reopen_fabric(struct transport *transport, const struct transport_job *job,
                            struct transport_info *info)
{
    struct fabric_job fabric_job = fabric_job_of(transport, job->token);

    fabric_close(transport->fabric);
    TRY(fabric_open(&fabric_job, job->search, &job->site, &transport->fabric, &info->endpoint));
    info->choice = job->search->choice;
    return 0;
}

void transport_learn(struct transport *transport, int rank, const struct transport_info *info)
{
    int local_rank = transport->local_rank_of[rank];

    if (local_rank >= 0)
        local_peers_learn(transport->segment->local_peers, local_rank, info->fd_socket);
    else
        fabric_learn_address(transport->fabric, rank, &info->endpoint);
}

int transport_open_part(struct transport *transport, const struct transport_job *job,
                        const struct transport *parent, const int *parent_ranks,
                        struct endpoint_info *endpoint)
{
    TRY(open_tables(transport, job));
    TRY(open_segment(transport, job, parent->segment->local_peers));
    for (int rank = 0; rank < job->shape.size; rank++)
        if (job->shares_memory[rank])
            transport->segment->peer_of[transport->local_rank_of[rank]] =
                parent->segment->peer_of[parent->local_rank_of[parent_ranks[rank]]];
    if (!transport_uses_fabric(&job->shape))
        return 0;

    struct fabric_job fabric_job = fabric_job_of(transport, job->token);
    return fabric_open_part(&fabric_job, parent->fabric, parent_ranks, &transport->fabric,
                            endpoint);
}

void transport_learn_part(struct transport *transport, int rank,
                          const struct endpoint_info *endpoint)
{
    if (transport->local_rank_of[rank] < 0)
        fabric_learn_address(transport->fabric, rank, endpoint);
}

int transport_connect(struct transport *transport)
{
    TRY(segment_deliver(transport->segment));
    return transport->fabric ? fabric_start(transport->fabric) : 0;
}

int transport_attach(struct transport *transport)
{
    TRY(segment_attach(transport->segment));
    transport->doorbells = segment_doorbells(transport->segment, transport->segment->shape.self);
    if (transport->fabric)
        fabric_attach(transport->fabric, transport->doorbells,
                      transport_window(transport, transport->rank),
                      transport->segment->shape.window_bytes);
    return 0;
}

static struct link *open_link(struct transport *transport, int peer, int lane)
{
    const struct transport_shape *shape = &transport->shape;
    int local_rank = transport->local_rank_of[peer];
    bool has_slots = local_rank >= 0 && (!shape->pool_bytes || lane == shape->lanes + HEADER_LANE);
    struct link *link = local_rank < 0
                            ? fabric_link(transport->fabric, peer, lane)
                            : shm_link_open(transport->segment, local_rank, lane, slot_bytes(shape),
                                            has_slots ? NULL : &transport->pools[lane]);

    if (link && local_rank >= 0)
        link->peer = peer;
    if (link)
        link->max_bytes = has_slots        ? slot_bytes(shape)
                          : local_rank < 0 ? shape->fabric_bytes
                                           : shape->shm_bytes;
    return link;
}

int transport_link(struct transport *transport, int peer, int lane, struct link **link)
{
    _Atomic(struct link *) *known = &transport->links[peer * all_lanes(transport) + lane];

    if (!*known)
        *known = open_link(transport, peer, lane);
    *link = *known;
    return *link ? 0 : error_no_memory("a link");
}

char *transport_window(const struct transport *transport, int rank)
{
    int local_rank = transport->local_rank_of[rank];

    return local_rank < 0 ? NULL : segment_window(transport->segment, local_rank);
}

uint64_t transport_bytes_sent(const struct transport *transport, int peer)
{
    uint64_t bytes = 0;

    for (int lane = 0; lane < all_lanes(transport); lane++) {
        const struct link *link = transport->links[peer * all_lanes(transport) + lane];

        bytes += link ? link->bytes_sent : 0;
    }
    return bytes;
}

int transport_failure(struct transport *transport)
{
    return transport->fabric ? fabric_failure(transport->fabric) : 0;
}

int transport_flush(struct transport *transport, int *peer)
{
    return transport->fabric ? fabric_flush(transport->fabric, peer) : PROGRESS_DONE;
}

void transport_forget(struct transport *transport, int peer)
{
    if (transport->fabric)
        fabric_forget(transport->fabric, peer);
}

void transport_linger(struct transport *transport)
{
    if (transport->fabric)
        fabric_linger(transport->fabric);
}

void transport_give_up(struct transport *transport)
{
    /* Sequentially consistent, so that it is seen before any later write to what was lent. Pairs
     * with the fence in shm_release. */
    *segment_gave_up(transport->segment, transport->segment->shape.self) = true;
    if (transport->fabric)
        fabric_shut(transport->fabric);
}

void transport_close(struct transport *transport)
{
    int lanes = all_lanes(transport);

    for (int index = 0; transport->segment && index < transport->shape.size * lanes; index++)
        if (transport->local_rank_of[index / lanes] >= 0)
            free(transport->links[index]);
    fabric_close(transport->fabric);
    segment_close(transport->segment);
    free((void *)transport->links);
    free(transport->local_rank_of);
}
