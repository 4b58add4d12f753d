#include "control/contact.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/thread.h"

#define MAX_IDLE (2 * SECOND)

/* ---- Sending ---- */

void contact_send(const struct control *control, struct connection *connection, uint32_t type,
                  const void *data, size_t bytes)
{
    struct {
        uint64_t token;
        union {
            struct status status;
            struct fault fault;
        } longest;
    } frame;

    frame.token = control->job.token;
    if (bytes)
        memcpy(&frame.longest, data, bytes);
    connection_send(connection, type, &frame, sizeof(frame.token) + bytes);
    if (connection_has_output(connection) || connection->state >= CONNECTION_ENDED)
        control_thread_wake(control->mux);
}

void contact_send_fault(const struct control *control, struct connection *connection)
{
    if (control_failed(control))
        contact_send(control, connection, CONTROL_FAULT, &control->fault, sizeof(control->fault));
}

/* A connection whose hello has yet to come may be a member's too. */
void contact_broadcast(struct control *control, uint32_t type, const void *data, size_t bytes)
{
    const struct event_loop *loop = &control->mux->loop;

    for (int i = 0; !control->has_left && i < loop->count; i++) {
        struct connection *connection = loop->connections[i];

        if (connection->peer < 0 ? connection->was_authenticated
                                 : contact_rank(control, connection) >= 0)
            contact_send(control, connection, type, data, bytes);
    }
}

void contact_broadcast_if_idle(struct control *control, uint32_t type, const void *data,
                               size_t bytes)
{
    const struct event_loop *loop = &control->mux->loop;

    for (int i = 0; !control->has_left && i < loop->count; i++) {
        struct connection *connection = loop->connections[i];

        if (contact_rank(control, connection) >= 0 && connection->was_authenticated &&
            !connection_has_output(connection))
            contact_send(control, connection, type, data, bytes);
    }
}

static const char *describe_outcome(const struct mux_peer *peer)
{
    const struct connection *connection = peer->connection;

    if (connection && connection->was_authenticated)
        return NULL;
    if (connection && connection->state < CONNECTION_ENDED && !connection_is_cut_off(connection))
        return "its host accepted, but the process has not answered";
    if (!peer->connect_failed)
        return connection ? "no reply" : NULL;
    if (peer->connect_errno == EACCES)
        return "denied, by a firewall or by another job or user";
    return peer->connect_errno ? strerror(peer->connect_errno) : "the other end hung up";
}

void contact_explain_attempt(const struct control *control, int rank)
{
    const struct mux_peer *peer = contact_peer(control, rank);
    const char *outcome = describe_outcome(peer);
    char address[SOCKET_TEXT_BYTES];

    if (outcome)
        error_format("%s (rank %d tried %s: %s)", error_text(), control->job.rank,
                     socket_describe(&peer->address, address), outcome);
}

int contact_reach(struct control *control, int rank)
{
    const struct mux_peer *peer = contact_peer(control, rank);

    if (peer->connection && peer->connection->was_authenticated)
        return 0;
    TRY(control_failure(control));
    errno = peer->local_errno;
    if (peer->local_errno)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot connect to %s",
                            control_name(control, rank).text);
    if (control->contacts[rank].presence != PEER_PRESENT) {
        error_format(
            "%s died, or refuses connections; check it, any firewall, and LCCL_SOCKET_IFNAME",
            control_name(control, rank).text);
        contact_explain_attempt(control, rank);
        return LCAL_ERROR_PEER_LOST;
    }
    control_mux_connect(control->mux, control->contacts[rank].mux_rank);
    return CONTACT_CONNECTING;
}

void contact_query(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    bool is_open = contact->asked_at;
    int64_t now = clock_now();

    /* Silence counts only while we listen: a rank that was stopped must not blame the others. */
    contact->silent_for += contact->asked_at ? MIN(now - contact->asked_at, MAX_WATCH_GAP) : 1;
    contact->asked_at = now;
    control_mux_connect(control->mux, contact->mux_rank);

    struct connection *connection = contact_connection(control, rank);
    if (connection && !(is_open && contact->asked_on == connection->opened_at)) {
        contact->asked_on = connection->opened_at;
        contact_send(control, connection, CONTROL_QUERY, NULL, 0);
    }
}

/* ---- Hearing ---- */

static bool is_sound(const struct status *status, int size)
{
    return recent_is_sound(&status->calls) && status->suspect.rank >= -1 &&
           status->suspect.rank < size && status->suspect.hops >= 0 && status->suspect.hops < size;
}

void contact_note_end(struct control *control, int rank, enum presence presence)
{
    control->contacts[rank].presence = presence;
    rank_set_add(&control->own.seen_to_end, rank);
}

void contact_note_absence(struct control *control, int rank)
{
    if (rank >= 0 && control->contacts[rank].presence == PEER_PRESENT)
        control->contacts[rank].presence = PEER_VANISHED;
}

void contact_on_status(struct control *control, int rank, const struct frame *frame)
{
    struct contact *contact = &control->contacts[rank];
    const struct status *status = frame->data;

    if (frame->type == CONTROL_GOODBYE)
        contact_note_end(control, rank, PEER_LEFT);
    if (frame->bytes != sizeof(*status) || !is_sound(status, control->job.size))
        return;
    audit_on_calls(control, &(struct rank_calls){rank, status->calls});
    if (frame->type == CONTROL_GOODBYE)
        audit_on_departure(control, &(struct departure){rank, status->calls.finished});
    control->own.is_out |= status->shrink_state.stage == SHRINK_DONE &&
                           !rank_set_has(&status->shrink_state.survivors, control->job.rank);
    if (!contact->status && !(contact->status = malloc(sizeof(struct status))))
        return;
    *contact->status = *status;
    contact->asked_at = contact->silent_for = 0;
    contact->unreachable_from = contact->unreachable_until = 0;
    contact->answered_at = clock_now();
}

/* ---- Which connections matter ---- */

/* Whether the first rank keeps a connection to the second, which both watch for the other's death.
 */
static bool keeps_connection(const struct control *control, int from, int to)
{
    int distance = wrap(to - from, control->job.size);

    return (distance & (distance - 1)) == 0;
}

bool contact_is_watched(const struct control *control, const struct connection *connection)
{
    int rank = contact_rank(control, connection);

    return rank >= 0 && (keeps_connection(control, control->job.rank, rank) ||
                         keeps_connection(control, rank, control->job.rank) ||
                         control->contacts[rank].asked_at ||
                         control->contacts[rank].answered_at >= connection->opened_at);
}

/* After a failure every connection stays, to tell a rank if a shrink leaves it behind. */
int64_t contact_needs_until(const struct control *control, const struct connection *connection)
{
    int rank = contact_rank(control, connection);

    if (rank < 0)
        return 0;
    if (control_failed(control) || keeps_connection(control, control->job.rank, rank) ||
        control->contacts[rank].asked_at)
        return NEVER;
    return control->contacts[rank].answered_at + MAX_IDLE;
}
