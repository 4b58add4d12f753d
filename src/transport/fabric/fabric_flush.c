/* A message that has left may not have arrived, so every header tells how many of the receiver's
 * messages have. An ack travels alone only when it is overdue, or when a goodbye asks for it. */
#include "base/clock.h"
#include "transport/fabric/protocol.h"

#define TIME_TO_LINGER (250 * MILLISECOND)

/* A peer that we have dealt with has a link on some lane. */
static void notify(struct fabric *fabric, int rank, struct header header)
{
    struct fabric_link **link = &fabric->links[(size_t)rank * fabric->job.lanes];

    while (!*link)
        link++;
    fabric_link_send_control(*link, header);
}

/* ---- The receiver ---- */

void fabric_flush_on_header(struct fabric_link *link, const struct header *header)
{
    struct fabric_peer *peer = peer_of(link);
    bool closes = header->kind == KIND_GOODBYE || header->kind == KIND_GOODBYE_ACK;

    peer->acked = MAX(peer->acked, header->arrived);
    peer->state = MAX(peer->state, closes ? PEER_CLOSED : PEER_ACTIVE);
    peer->owes_goodbye_ack &= header->kind != KIND_GOODBYE_ACK;
    if (header->kind == KIND_GOODBYE) {
        peer->has_left = true;
        peer->ack_up_to = header->sequence;
        fabric_link_send_control(link, (struct header){.kind = KIND_GOODBYE_ACK});
    }
}

/* A goodbye can overtake a long payload. */
void fabric_count_arrival(struct fabric_link *link)
{
    struct fabric_peer *peer = peer_of(link);

    link->fabric->mux->ack_rounds = 2; /* one to note it, and one to find it overdue */
    if (++peer->arrived <= peer->ack_up_to)
        fabric_link_send_control(link, (struct header){.kind = KIND_ACK});
}

/* On a slow link a goodbye queues behind the data, and these acks show the sender its progress. */
void fabric_ack_overdue(struct fabric *fabric)
{
    for (int rank = 0; rank < fabric->job.size; rank++) {
        struct fabric_peer *peer = &fabric->peers[rank];

        if (peer->arrived_and_told < peer->arrived_long_ago && !peer->forgotten)
            notify(fabric, rank, (struct header){.kind = KIND_ACK});
        peer->arrived_long_ago = peer->arrived;
    }
}

/* ---- The rank that leaves ---- */

static bool may_lack_data(const struct fabric_peer *peer)
{
    return peer->acked < peer->posted && !peer->forgotten;
}

static void say_goodbye(struct fabric *fabric, int rank)
{
    struct fabric_peer *peer = &fabric->peers[rank];

    if (!peer->said_goodbye && (peer->state == PEER_ACTIVE || may_lack_data(peer))) {
        peer->said_goodbye = true;
        peer->owes_goodbye_ack = peer->state != PEER_CLOSED;
        peer->state = MAX(peer->state, PEER_CLOSING);
        notify(fabric, rank, (struct header){.kind = KIND_GOODBYE, .sequence = peer->posted});
    } else if (peer->arrived_and_told < peer->arrived && !peer->forgotten) {
        notify(fabric, rank, (struct header){.kind = KIND_ACK});
    }
}

int fabric_flush(struct fabric *fabric, int *peer)
{
    uint64_t acked = 0;
    int progress = PROGRESS_DONE;

    pthread_mutex_lock(fabric->lock);
    bool moved = !fabric->is_shut && fabric_mux_progress(fabric->mux);
    for (int rank = 0; rank < fabric->job.size; rank++) {
        say_goodbye(fabric, rank);
        acked += fabric->peers[rank].acked;
        if (progress == PROGRESS_DONE && may_lack_data(&fabric->peers[rank])) {
            progress = PROGRESS_STUCK;
            *peer = rank;
        }
    }
    moved |= acked > fabric->acked_at_last_flush; /* the progress thread may have taken the acks */
    fabric->acked_at_last_flush = acked;
    pthread_mutex_unlock(fabric->lock);
    return progress == PROGRESS_STUCK && moved ? PROGRESS_MOVED : progress;
}

void fabric_forget(struct fabric *fabric, int peer)
{
    pthread_mutex_lock(fabric->lock);
    fabric->peers[peer].forgotten = true;
    fabric->peers[peer].state = PEER_CLOSED;
    pthread_mutex_unlock(fabric->lock);
}

/* When two goodbyes cross, the answer to ours is still on its way. An RDMA device would deliver it
 * while the endpoint closes, which endpoint_shut says is not safe. */
static bool awaits_goodbye_ack(struct fabric *fabric)
{
    bool is_rdma = endpoint_limits(fabric->endpoint)->pins;
    bool awaits = false;

    pthread_mutex_lock(fabric->lock);
    endpoint_progress(fabric->endpoint);
    for (int rank = 0; rank < fabric->job.size; rank++)
        awaits |= fabric->peers[rank].state == PEER_CLOSING ||
                  (is_rdma && fabric->peers[rank].owes_goodbye_ack);
    pthread_mutex_unlock(fabric->lock);
    return awaits;
}

void fabric_linger(struct fabric *fabric)
{
    int tries = 0;
    int64_t deadline = clock_now() + TIME_TO_LINGER;

    while (awaits_goodbye_ack(fabric) && clock_now() < deadline)
        backoff_pause(&tries);
}
