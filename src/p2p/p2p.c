#include "p2p/p2p.h"

#include <stdlib.h>

#include "base/inline.h"
#include "p2p/peer.h"

/* What a rank keeps at most of eager messages that it has not received, from all peers together. */
#define MAX_UNEXPECTED_BYTES (256 * MIB)

static struct p2p_peer *active_peer(struct list *place)
{
    return ITEM_OF(place, struct p2p_peer, active);
}

static void stop(struct p2p *p2p)
{
    if (p2p->stopped)
        return;
    p2p->stopped = true;
    for (struct list *place = p2p->active.next; place != &p2p->active; place = place->next)
        peer_give_up(active_peer(place));
}

static int unlock(struct p2p *p2p, int status)
{
    if (status < 0)
        stop(p2p);
    pthread_mutex_unlock(&p2p->lock);
    return status;
}

/* ---- Posting ---- */

static int open_tables(struct p2p *p2p)
{
    TRY(queues_open(&p2p->sends));
    TRY(queues_open(&p2p->receives));
    TRY(queues_open(&p2p->unexpected));
    TRY(queues_open(&p2p->long_sends));
    TRY(flow_plans_build(&p2p->plans));
    p2p->peers = calloc(p2p->transport->shape.size, sizeof(struct p2p_peer *));
    return p2p->peers ? 0 : error_no_memory("sends and receives");
}

OUTLINE int open_peers(struct p2p *p2p, int peer)
{
    if (!p2p->peers)
        TRY(open_tables(p2p));
    if (peer != ANY_PEER)
        return peer_open(p2p, peer);
    for (int rank = 0; rank < p2p->transport->shape.size; rank++)
        if (!p2p->peers[rank])
            TRY(peer_open(p2p, rank));
    p2p->has_all_peers = true;
    return 0;
}

static int post(struct p2p *p2p, struct p2p_request *request)
{
    int peer = request->call.peer;

    if (!p2p->has_all_peers && (peer == ANY_PEER || !p2p->peers || !p2p->peers[peer]))
        TRY(open_peers(p2p, peer));
    matching_post(p2p, request);
    return 0;
}

int p2p_post(struct p2p *p2p, struct p2p_request *requests, int count)
{
    int code = 0;

    pthread_mutex_lock(&p2p->lock);
    for (int i = 0; i < count && !code && !p2p->stopped; i++)
        code = post(p2p, &requests[i]);
    return unlock(p2p, code);
}

/* ---- Progress ---- */

/* From a different peer each time, so that none is starved. */
static int read_for_wildcards(struct p2p *p2p)
{
    int size = p2p->transport->shape.size;

    for (int i = 0, first = (int)(p2p->moves % size); i < size && p2p->wildcards; i++)
        TRY(peer_read_wanted(p2p, p2p->peers[(first + i) % size]));
    return 0;
}

static int progress(struct p2p *p2p, struct p2p_group *group)
{
    uint64_t before = p2p->moves;

    if (!group->is_ready) {
        group->is_ready = true;
        for (int i = 0; i < group->count; i++)
            TRY(matching_make_ready(p2p, &group->requests[i]));
    }

    /* Sends come first, since the peers are waiting for them. */
    for (struct list *place = p2p->active.next; place != &p2p->active; place = place->next)
        TRY(peer_send(p2p, active_peer(place)));
    if (p2p->wildcards)
        TRY(read_for_wildcards(p2p));
    for (struct list *place = p2p->active.next; place != &p2p->active; place = place->next) {
        struct p2p_peer *peer = active_peer(place);

        TRY(peer_advance(p2p, peer));
        peer->is_active = !peer_is_idle(peer);
        if (!peer->is_active)
            list_remove(place);
    }
    if (p2p->moves == before)
        p2p->moves += transport_progress(p2p->transport);
    return 0;
}

int p2p_progress(struct p2p *p2p, struct p2p_group *group, struct p2p_call *awaited)
{
    pthread_mutex_lock(&p2p->lock);
    uint64_t before = p2p->moves;
    int code = p2p->stopped ? 0 : progress(p2p, group);
    bool moved = group->has_moved;

    if (p2p->moves != before) /* perhaps for another thread's group */
        doorbell_ring(&p2p->transport->doorbells[TRAFFIC_P2P]);
    group->has_moved = false;
    while (!p2p->stopped && group->done < group->count && group->requests[group->done].is_done)
        group->done++;
    if (group->done == group->count)
        return unlock(p2p, code);
    *awaited = group->requests[group->done].call;
    int idle = p2p->moves == before ? PROGRESS_STUCK : P2P_OTHERS_MOVED;
    return unlock(p2p, code ?: moved ? PROGRESS_MOVED : idle);
}

struct stream_point p2p_find_obstacle(struct p2p *p2p, const struct p2p_group *group,
                                      struct stream_point (*locate)(const struct p2p_group *))
{
    const struct p2p_request *send = NULL;

    pthread_mutex_lock(&p2p->lock);
    for (int i = group->done; i < group->count && !send && !p2p->stopped; i++)
        send = matching_find_obstacle(p2p, &group->requests[i]);
    struct stream_point obstacle = send ? locate(send->group) : (struct stream_point){0};
    pthread_mutex_unlock(&p2p->lock);
    return obstacle;
}

void p2p_stop(struct p2p *p2p)
{
    pthread_mutex_lock(&p2p->lock);
    stop(p2p);
    pthread_mutex_unlock(&p2p->lock);
}

/* ---- Life ---- */

void p2p_open(struct p2p *p2p, struct transport *transport)
{
    pthread_mutex_init(&p2p->lock, NULL);
    p2p->transport = transport;
    p2p->eager_credit = MAX_UNEXPECTED_BYTES / MAX(transport->shape.size - 1, 1);
    list_init(&p2p->active);
    list_init(&p2p->kept);
}

void p2p_log_unreceived(struct p2p *p2p)
{
    pthread_mutex_lock(&p2p->lock);
    int code = p2p->stopped ? LINK_AGAIN : open_peers(p2p, ANY_PEER);

    for (int rank = 0; !code && rank < p2p->transport->shape.size; rank++) {
        code = peer_drain(p2p, p2p->peers[rank]);
        peer_log_stranded(p2p, p2p->peers[rank]);
    }
    if (!code)
        matching_log_kept(p2p);
    unlock(p2p, code);
}

void p2p_close(struct p2p *p2p)
{
    if (!p2p->transport)
        return;
    for (int rank = 0; p2p->peers && rank < p2p->transport->shape.size; rank++)
        peer_close(p2p->peers[rank]);
    matching_free_kept(p2p);
    free(p2p->peers);
    queues_close(&p2p->sends);
    queues_close(&p2p->receives);
    queues_close(&p2p->unexpected);
    queues_close(&p2p->long_sends);
    flow_plans_free(&p2p->plans);
    pthread_mutex_destroy(&p2p->lock);
}
