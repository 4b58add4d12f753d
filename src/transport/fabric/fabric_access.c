/* One-sided access to the windows of other hosts.
 *
 * A rank registers its window when a peer first asks for the key, since registration makes memory
 * resident on RDMA providers. Data moves by RMA. A signal is a control message, sent once the data
 * has been delivered, so no provider can reorder the two; and the target's CPU applies it, so it is
 * atomic with the signals of that host's own ranks. */
#include "transport/fabric/protocol.h"

/* Long enough to hide a round trip, and short enough that a slow network shows progress. */
#define PIECE_BYTES (8 * MIB)

/* ---- The target ---- */

static void tell_key(struct fabric_link *link)
{
    struct fabric *fabric = link->fabric;
    struct remote_memory remote;

    if (!fabric->window || fabric->mux->is_shared)
        return;
    if (!endpoint_expose(fabric->endpoint, fabric->window, fabric->window_bytes, fabric->job.token,
                         &remote))
        fabric_link_send_control(link, (struct header){.kind = KIND_NO_KEY});
    else
        fabric_link_send_control(link, (struct header){.kind = KIND_KEY,
                                                       .signature = remote.key,
                                                       .remote_offset = (int64_t)remote.address});
}

static void apply_signal(struct fabric_link *link, const struct header *header)
{
    struct fabric *fabric = link->fabric;
    uint64_t offset = header->remote_offset;

    if (offset >= fabric->window_bytes || offset % sizeof(uint64_t))
        return;
    signal_update((_Atomic uint64_t *)(fabric->window + offset), header->signature,
                  header->kind == KIND_SIGNAL_ADD);
    fabric_link_send_control(link, (struct header){.kind = KIND_SIGNALLED});
}

void fabric_access_on_header(struct fabric_link *link, const struct header *header)
{
    switch (header->kind) {
    case KIND_KEY_WANTED:
        tell_key(link);
        break;
    case KIND_KEY:
        link->window = (struct remote_memory){header->remote_offset, header->signature};
        link->has_key = true;
        break;
    case KIND_NO_KEY:
        link->copies = true;
        break;
    case KIND_SIGNAL_SET:
    case KIND_SIGNAL_ADD:
        apply_signal(link, header);
        break;
    case KIND_SIGNALLED:
        link->signals_applied++;
        break;
    default:
        break;
    }
}

/* ---- The origin ---- */

/* A piece that failed stays under way for good, like any transfer of a link that fell silent. */
static void piece_ended(struct transfer *piece)
{
    fabric_link_announce(piece->owner);
    if (piece->failed)
        fabric_link_fall_silent(piece->owner, piece);
    else
        piece->owner = NULL;
}

static int start_piece(struct fabric_link *link, struct access *access)
{
    struct endpoint *endpoint = link->fabric->endpoint;
    struct transfer *piece = fabric_take(link->fabric, 0);

    if (!piece)
        return endpoint_failure(endpoint);
    piece->done = piece_ended;
    piece->owner = link;
    piece->operation = access->reads ? TRANSFER_READ : TRANSFER_WRITE;
    piece->data = access->local;
    piece->bytes = MIN(access->bytes, MIN(PIECE_BYTES, endpoint_limits(endpoint)->max_bytes));
    piece->remote = (struct remote_memory){link->window.address + access->offset, link->window.key};
    access->piece = piece;
    access_pass(access, piece->bytes);
    endpoint_send(endpoint, link->fabric->endpoint_ranks[link->link.peer], piece);
    return PROGRESS_MOVED;
}

static int advance(struct fabric_link *link, struct access *access)
{
    if ((link->fabric->mux->is_shared || link->copies) && (access->bytes || access->is_copying))
        TRY(fabric_copy(link, access));
    if (access->piece && access->piece->owner)
        return PROGRESS_STUCK;
    if (access->piece)
        endpoint_recycle(link->fabric->endpoint, access->piece);
    access->piece = NULL;

    if (access->bytes && link->has_key)
        return start_piece(link, access);
    if (access->bytes) {
        if (!link->asked_for_key)
            fabric_link_send_control(link, (struct header){.kind = KIND_KEY_WANTED});
        link->asked_for_key = true;
        return PROGRESS_STUCK;
    }
    if (access->signals && !access->ticket) {
        /* One at a time, or a later signal's answer could pass for that of a lost one. */
        if (link->signals_applied < link->signals_sent)
            return PROGRESS_STUCK;
        access->ticket = ++link->signals_sent;
        fabric_link_send_control(
            link, (struct header){.kind = access->adds ? KIND_SIGNAL_ADD : KIND_SIGNAL_SET,
                                  .signature = access->value,
                                  .remote_offset = (int64_t)access->signal_offset});
        return PROGRESS_MOVED;
    }
    return link->signals_applied < access->ticket ? PROGRESS_STUCK : PROGRESS_DONE;
}

int fabric_access(struct fabric *fabric, struct access *access)
{
    pthread_mutex_lock(fabric->lock);
    struct fabric_link *link = fabric_link_find(fabric, access->peer, fabric->job.lanes - 1);
    int status = link ? advance(link, access) : error_no_memory("a link");
    pthread_mutex_unlock(fabric->lock);
    return status;
}
