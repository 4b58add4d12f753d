#include "control/contact.h"

#include <errno.h>
#include <stdlib.h>

#include "base/arithmetic.h"

#define MAX_IDLE (2 * SECOND)

void contact_broadcast(struct control *control, uint32_t type, const void *data, size_t bytes)
{
    for (int i = 0; i < control->loop.count; i++)
        if (control->loop.connections[i]->peer >= 0 ||
            control->loop.connections[i]->was_authenticated)
            connection_send(control->loop.connections[i], type, data, bytes);
}

void contact_broadcast_if_idle(struct control *control, uint32_t type, const void *data,
                               size_t bytes)
{
    for (int i = 0; i < control->loop.count; i++) {
        struct connection *connection = control->loop.connections[i];

        if (connection->peer >= 0 && connection->was_authenticated &&
            !connection_has_output(connection))
            connection_send(connection, type, data, bytes);
    }
}

struct socket_address contact_address(const struct control *control, int rank)
{
    const struct member *members = control->job.members;
    const struct listen_address *listen_address = &control->contacts[rank].listen_address;

    return members[rank].host == members[control->job.rank].host
               ? socket_local(listen_address->local_name)
               : listen_address_tcp(listen_address);
}

void contact_connect(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    struct hello hello = {control->job.token, control->job.rank, rank};

    if (contact->connection || clock_now() - contact->connect_tried_at < RECONNECT_PAUSE)
        return;
    struct socket_address address = contact_address(control, rank);
    contact->connect_tried_at = clock_now();
    contact->connection = event_loop_connect(&control->loop, &address);
    contact->local_errno = contact->connection ? 0 : ENOMEM;
    if (contact->connection) {
        contact->connection->peer = rank;
        connection_send(contact->connection, CONTROL_HELLO, &hello, sizeof(hello));
    }
}

void contact_query(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    bool asked = contact->asked_at && contact->connection;
    int64_t now = clock_now();

    /* Silence counts only while we listen: a rank that was stopped must not blame the others. */
    contact->silent_for += contact->asked_at ? MIN(now - contact->asked_at, MAX_WATCH_GAP) : 1;
    contact->asked_at = now;
    contact_connect(control, rank);
    if (contact->connection && !asked) {
        connection_send(contact->connection, CONTROL_QUERY, NULL, 0);
        event_loop_wake(&control->loop);
    }
}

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

/* ---- Idle connections ---- */

/* Both ends watch such a connection for the other's death, so it stays. */
static bool is_control_peer(const struct control *control, int rank)
{
    int distance = wrap(rank - control->job.rank, control->job.size);

    return (distance & (distance - 1)) == 0;
}

int64_t contact_hang_up_idle(struct control *control)
{
    int64_t now = clock_now();
    int64_t next = NEVER;

    for (int i = 0; i < control->loop.count; i++) {
        struct connection *connection = control->loop.connections[i];

        if (!connection->is_initiator || connection->peer < 0 ||
            is_control_peer(control, connection->peer))
            continue;
        struct contact *contact = &control->contacts[connection->peer];
        if (contact->asked_at)
            continue;
        if (now < contact->answered_at + MAX_IDLE) {
            next = MIN(next, contact->answered_at + MAX_IDLE);
            continue;
        }
        connection_send(connection, CONTROL_DISCONNECT, NULL, 0);
        connection_hang_up(connection);
        connection->peer = -1;
        contact->connection = NULL;
    }
    return next;
}
