#include <stdio.h>
#include <stdlib.h>

#include "transport/fabric/protocol.h"

/* ---- Arrivals ---- */

void fabric_note_break(struct fabric *fabric, int peer, const char *reason)
{
    if (fabric->broken_peer >= 0)
        return;
    fabric->broken_peer = peer;
    snprintf(fabric->broken_reason, sizeof(fabric->broken_reason), "%s", reason);
}

bool fabric_on_header(struct fabric *fabric, struct transfer *transfer)
{
    const struct fabric_job *job = &fabric->job;
    const struct header *header = header_of(transfer);

    if (header->source >= job->size || header->lane >= job->lanes || header->bytes > job->capacity)
        return false;

    struct fabric_link *link = fabric_link_find(fabric, header->source, header->lane);
    if (!link) {
        fabric_note_break(fabric, header->source, "out of memory for a link");
        return false;
    }
    transfer->user = fabric;
    link->refunded = MAX(link->refunded, header->returned);
    fabric_flush_on_header(link, header);
    if (header->kind == KIND_DATA) {
        fabric_link_on_data(link, transfer);
    } else {
        if (header->kind == KIND_CTS)
            fabric_link_on_cts(link, header->sequence);
        fabric_access_on_header(link, header);
        fabric_copy_on_header(link, header);
        endpoint_recycle(fabric->endpoint, transfer);
    }
    fabric_link_announce(link);
    return true;
}

bool fabric_progress(struct fabric *fabric)
{
    pthread_mutex_lock(fabric->lock);
    bool moved = !fabric->is_shut && fabric_mux_progress(fabric->mux);
    pthread_mutex_unlock(fabric->lock);
    return moved;
}

struct link *fabric_link(struct fabric *fabric, int peer, int lane)
{
    pthread_mutex_lock(fabric->lock);
    struct fabric_link *link = fabric_link_find(fabric, peer, lane);
    pthread_mutex_unlock(fabric->lock);
    return link ? &link->link : NULL;
}

static int check_ports(const struct fabric *fabric)
{
    for (int peer = 0; peer < fabric->job.size; peer++) {
        int rank = fabric->endpoint_ranks[peer];
        const char *outcome = endpoint_blockage(fabric->endpoint, rank, fabric);

        if (outcome)
            return error_set(
                LCAL_ERROR_TRANSPORT,
                "the fabric cannot connect to rank %d (%s: %s); check that no firewall "
                "is in the way, and LCCL_PORT_RANGE",
                peer, endpoint_describe_peer(fabric->endpoint, rank).text, outcome);
    }
    return 0;
}

int fabric_failure(struct fabric *fabric)
{
    pthread_mutex_lock(fabric->lock);
    int code = endpoint_failure(fabric->endpoint) ?: check_ports(fabric);
    if (!code && fabric->broken_peer >= 0)
        code = error_set(
            LCAL_ERROR_TRANSPORT,
            "the fabric's connection to rank %d broke (%s; %s); check the network",
            fabric->broken_peer,
            endpoint_describe_peer(fabric->endpoint, fabric->endpoint_ranks[fabric->broken_peer])
                .text,
            fabric->broken_reason);
    pthread_mutex_unlock(fabric->lock);
    return code;
}

/* ---- Opening ---- */

static int make_fabric(const struct fabric_job *job, struct fabric **result)
{
    struct fabric *fabric = calloc(1, sizeof(*fabric));

    *result = fabric;
    if (!fabric)
        return error_no_memory("the fabric");
    fabric->job = *job;
    fabric->broken_peer = -1;
    fabric->links = calloc((size_t)job->size * job->lanes, sizeof(struct fabric_link *));
    fabric->peers = calloc(job->size, sizeof(*fabric->peers));
    fabric->endpoint_ranks = calloc(job->size, sizeof(int));
    if (!fabric->links || !fabric->peers || !fabric->endpoint_ranks)
        return error_no_memory("the fabric's links");
    return 0;
}

static void join_mux(struct fabric *fabric, struct fabric_mux *mux, struct endpoint_info *info)
{
    pthread_mutex_lock(&mux->lock);
    fabric->mux = mux;
    fabric->lock = &mux->lock;
    fabric->endpoint = mux->endpoint;
    fabric->short_payload = mux->short_payload;
    fabric->next = mux->fabrics;
    mux->fabrics = fabric;
    mux->users++;
    mux->holders++;
    *info = *endpoint_own_address(mux->endpoint);
    pthread_mutex_unlock(&mux->lock);
}

static void end_use(struct fabric_mux *mux)
{
    if (!mux)
        return;
    pthread_mutex_lock(&mux->lock);
    fabric_mux_end_use(mux);
    pthread_mutex_unlock(&mux->lock);
}

int fabric_open(const struct fabric_job *job, struct provider_search *search,
                const struct fabric_site *site, struct fabric **result, struct endpoint_info *info)
{
    struct fabric_mux *mux;

    TRY(make_fabric(job, result));
    for (int rank = 0; rank < job->size; rank++)
        (*result)->endpoint_ranks[rank] = rank;

    int code = fabric_mux_open(search, site, job, &mux);
    if (!code)
        join_mux(*result, mux, info);
    end_use(mux);
    fabric_mux_release(mux);
    return code;
}

/* The parent keeps it open between splits, since the peers remember its address. */
static int open_mux_for_parts(struct fabric *parent)
{
    struct fabric_mux *mux = NULL;

    pthread_mutex_lock(parent->lock);
    int code = parent->is_shut ? error_set(LCAL_ERROR_ABORTED, "the communicator has failed")
                               : fabric_mux_open_shared(parent->mux, &mux);
    parent->parts = code ? NULL : mux;
    pthread_mutex_unlock(parent->lock);
    if (code)
        fabric_mux_release(mux);
    return code;
}

int fabric_open_part(const struct fabric_job *job, struct fabric *parent, const int *parent_ranks,
                     struct fabric **result, struct endpoint_info *info)
{
    TRY(make_fabric(job, result));
    for (int rank = 0; rank < job->size; rank++)
        (*result)->endpoint_ranks[rank] = parent->endpoint_ranks[parent_ranks[rank]];
    if (!parent->mux->is_shared && !parent->parts)
        TRY(open_mux_for_parts(parent));
    join_mux(*result, parent->parts ?: parent->mux, info);
    return 0;
}

void fabric_learn_address(struct fabric *fabric, int rank, const struct endpoint_info *info)
{
    pthread_mutex_lock(fabric->lock);
    endpoint_learn_address(fabric->endpoint, fabric->endpoint_ranks[rank], info);
    pthread_mutex_unlock(fabric->lock);
}

int fabric_start(struct fabric *fabric)
{
    pthread_mutex_lock(fabric->lock);
    int code = fabric_mux_start(fabric->mux);
    pthread_mutex_unlock(fabric->lock);
    return code;
}

int fabric_greet(struct fabric *fabric, int peer)
{
    pthread_mutex_lock(fabric->lock);
    fabric_mux_progress(fabric->mux);
    int status = endpoint_greet(fabric->endpoint, fabric->endpoint_ranks[peer])
                     ? 0 : endpoint_failure(fabric->endpoint) ?: LINK_AGAIN;
    if (status == LINK_AGAIN)
        error_format("%s",
                     endpoint_describe_peer(fabric->endpoint, fabric->endpoint_ranks[peer]).text);
    pthread_mutex_unlock(fabric->lock);
    return status;
}

void fabric_attach(struct fabric *fabric, struct doorbell *doorbells, char *window, size_t bytes)
{
    pthread_mutex_lock(fabric->lock);
    fabric->doorbells = doorbells;
    fabric->window = window;
    fabric->window_bytes = bytes;
    pthread_mutex_unlock(fabric->lock);
}

/* ---- Closing ---- */

void fabric_shut(struct fabric *fabric)
{
    struct fabric **place = &fabric->mux->fabrics;

    pthread_mutex_lock(fabric->lock);
    if (!fabric->is_shut) {
        fabric->is_shut = true;
        while (*place != fabric)
            place = &(*place)->next;
        *place = fabric->next;
        endpoint_drop_queued(fabric->endpoint, fabric);
        fabric_mux_end_use(fabric->mux);
        end_use(fabric->parts);
    }
    pthread_mutex_unlock(fabric->lock);
}

void fabric_close(struct fabric *fabric)
{
    if (!fabric)
        return;
    if (fabric->mux) {
        fabric_shut(fabric);
        pthread_mutex_lock(fabric->lock);
        endpoint_drop_queued(fabric->endpoint, fabric);
        endpoint_disown(fabric->endpoint, fabric);
        pthread_mutex_unlock(fabric->lock);
    }
    fabric_mux_release(fabric->mux);
    fabric_mux_release(fabric->parts);
    for (int index = 0; fabric->links && index < fabric->job.size * fabric->job.lanes; index++)
        free(fabric->links[index]);
    free(fabric->links);
    free(fabric->peers);
    free(fabric->endpoint_ranks);
    free(fabric);
}
