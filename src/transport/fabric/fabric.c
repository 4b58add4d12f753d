#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "transport/fabric/protocol.h"

enum { POSTED_RECEIVES = 4, PROGRESS_THREAD_BURST = 64 };

#define PROGRESS_THREAD_BUSY (100 * MICROSECOND)
#define PROGRESS_THREAD_WATCHFUL (4 * MILLISECOND)
#define PROGRESS_THREAD_IDLE (32 * MILLISECOND)
#define ACK_DELAY (30 * MILLISECOND)

/* ---- Arrivals ---- */

static void header_received(struct transfer *transfer);

static void post_receive(struct fabric *fabric)
{
    struct transfer *transfer = endpoint_take(fabric->endpoint, PAYLOAD_OFFSET + SHORT_PAYLOAD);

    if (!transfer)
        return;
    transfer->done = header_received;
    transfer->owner = fabric;
    transfer->data = (char *)header_of(transfer);
    transfer->bytes = sizeof(struct header) + fabric->short_payload;
    transfer->tag = UNTAGGED;
    endpoint_receive(fabric->endpoint, transfer);
}

static bool is_ours(const struct fabric *fabric, const struct header *header, size_t bytes)
{
    const struct fabric_job *job = &fabric->job;

    return bytes >= sizeof(*header) && header->token == job->token && header->source < job->size &&
           header->lane < job->lanes && header->bytes <= job->capacity &&
           bytes == sizeof(*header) + (header->bytes <= fabric->short_payload ? header->bytes : 0);
}

static void header_received(struct transfer *transfer)
{
    struct fabric *fabric = transfer->owner;
    const struct header *header = header_of(transfer);
    struct fabric_link *link = NULL;

    post_receive(fabric);
    if (!transfer->failed && is_ours(fabric, header, transfer->moved)) {
        link = fabric_link_find(fabric, header->source, header->lane);
        if (!link)
            fabric->broken_peer = header->source;
    }
    if (link) {
        link->refunded = MAX(link->refunded, header->returned);
        fabric_flush_on_header(link, header);
        if (header->kind == KIND_DATA) {
            fabric_link_on_data(link, transfer);
            return;
        }
        if (header->kind == KIND_CTS)
            fabric_link_on_cts(link, header->sequence);
        fabric_access_on_header(link, header);
    }
    endpoint_recycle(fabric->endpoint, transfer);
}

bool fabric_progress(struct fabric *fabric)
{
    pthread_mutex_lock(&fabric->lock);
    bool moved = endpoint_progress(fabric->endpoint);
    fabric->polled = true;
    pthread_mutex_unlock(&fabric->lock);
    return moved;
}

/* ---- The progress thread ---- */

/* A provider moves data only when polled, and a peer needs that to connect, to finish a send and to
 * say goodbye. So this thread polls whenever the program has not. */
static void *run_progress_thread(void *argument)
{
    struct fabric *fabric = argument;
    int64_t pause = PROGRESS_THREAD_WATCHFUL;
    int64_t next_acks = 0;

    pthread_mutex_lock(&fabric->lock);
    while (!fabric->closing) {
        struct timespec until = clock_timespec(clock_now() + pause);
        int moved = 0;

        fabric->polled = false;
        pthread_cond_clockwait(&fabric->progress_thread_wake, &fabric->lock, CLOCK_MONOTONIC,
                               &until);
        while (!fabric->polled && moved < PROGRESS_THREAD_BURST &&
               endpoint_progress(fabric->endpoint))
            moved++;
        if (clock_now() >= next_acks) {
            fabric_ack_overdue(fabric);
            next_acks = clock_now() + ACK_DELAY;
        }
        pause = fabric->polled ? PROGRESS_THREAD_WATCHFUL
                : moved        ? PROGRESS_THREAD_BUSY
                               : MIN(2 * pause, PROGRESS_THREAD_IDLE);
    }
    pthread_mutex_unlock(&fabric->lock);
    return NULL;
}

/* ---- Life ---- */

int fabric_open(const struct fabric_job *job, const struct fabric_site *site,
                struct fabric **result, struct endpoint_info *info)
{
    const size_t sizes[TRANSFER_SIZES] = {KIB * 2, PAYLOAD_OFFSET + SHORT_PAYLOAD,
                                          PAYLOAD_OFFSET + MAX(job->capacity, SHORT_PAYLOAD)};
    struct fabric *fabric = calloc(1, sizeof(*fabric));

    *result = fabric;
    if (!fabric)
        return error_no_memory("the fabric");
    fabric->job = *job;
    fabric->broken_peer = -1;
    pthread_mutex_init(&fabric->lock, NULL);
    pthread_cond_init(&fabric->progress_thread_wake, NULL);
    fabric->links = calloc((size_t)job->size * job->lanes, sizeof(struct fabric_link *));
    fabric->peers = calloc(job->size, sizeof(*fabric->peers));
    if (!fabric->links || !fabric->peers)
        return error_no_memory("the fabric's links");
    TRY(endpoint_open(site, job->size, job->token, sizes, &fabric->endpoint, info));
    fabric->short_payload =
        MIN(SHORT_PAYLOAD, endpoint_limits(fabric->endpoint)->eager_bytes - sizeof(struct header));
    return 0;
}

void fabric_learn_address(struct fabric *fabric, int rank, const struct endpoint_info *info)
{
    endpoint_learn_address(fabric->endpoint, rank, info);
}

int fabric_start(struct fabric *fabric)
{
    for (int i = 0; i < POSTED_RECEIVES; i++)
        post_receive(fabric);
    TRY(endpoint_failure(fabric->endpoint));
    TRY(thread_start(&fabric->progress_thread, "lccl-fabric", run_progress_thread, fabric));
    fabric->has_progress_thread = true;
    return 0;
}

struct link *fabric_link(struct fabric *fabric, int peer, int lane)
{
    pthread_mutex_lock(&fabric->lock);
    struct fabric_link *link = fabric_link_find(fabric, peer, lane);
    pthread_mutex_unlock(&fabric->lock);
    return link ? &link->link : NULL;
}

int fabric_failure(struct fabric *fabric)
{
    pthread_mutex_lock(&fabric->lock);
    int code = endpoint_failure(fabric->endpoint);
    if (!code && fabric->broken_peer >= 0)
        code = error_set(LCAL_ERROR_TRANSPORT,
                         "the fabric's connection to rank %d broke; check the network",
                         fabric->broken_peer);
    pthread_mutex_unlock(&fabric->lock);
    return code;
}

void fabric_shut(struct fabric *fabric)
{
    pthread_mutex_lock(&fabric->lock);
    if (fabric->endpoint)
        endpoint_shut(fabric->endpoint);
    fabric->closing = true;
    pthread_cond_signal(&fabric->progress_thread_wake);
    pthread_mutex_unlock(&fabric->lock);
}

void fabric_close(struct fabric *fabric)
{
    if (!fabric)
        return;
    fabric_shut(fabric);
    if (fabric->has_progress_thread)
        pthread_join(fabric->progress_thread, NULL);
    endpoint_close(fabric->endpoint);
    for (int index = 0; fabric->links && index < fabric->job.size * fabric->job.lanes; index++)
        free(fabric->links[index]);
    free(fabric->links);
    free(fabric->peers);
    pthread_cond_destroy(&fabric->progress_thread_wake);
    pthread_mutex_destroy(&fabric->lock);
    free(fabric);
}
