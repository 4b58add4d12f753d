#include "control/failure_detector.h"

#include <errno.h>

#include "control/contact.h"

int failure_detector_blame_host(const struct control *control, int rank)
{
    return error_set(LCAL_ERROR_PEER_LOST,
                     "%s is cut off: its host has not answered rank %d for %g s; check the host "
                     "and the network, or raise LCCL_HOST_TIMEOUT",
                     control_name(control, rank).text, control->job.rank,
                     clock_seconds(control->mux->loop.host_timeout));
}

/* Only an orderly close proves a death. A live peer that has given up on this host resets. */
static void lose_authenticated(struct control *control, int rank,
                               const struct connection *connection)
{
    if (connection->local || socket_traffic(connection->socket).closed_by_peer)
        contact_note_end(control, rank, PEER_VANISHED);
    else
        control->own.lost_touch |= connection_is_cut_off(connection);
    if (connection->cause == ETIMEDOUT)
        failure_detector_blame_host(control, rank);
    else
        error_format("%s died or was cut off; see its output, then shrink or restart the job",
                     control_name(control, rank).text);
    control_raise_locked(control, LCAL_ERROR_PEER_LOST, false);
}

static void note_unreachable(struct control *control, int rank, const struct connection *connection)
{
    struct contact *contact = &control->contacts[rank];

    if (connection->opened_at - contact->unreachable_until > MAX_WATCH_GAP)
        contact->unreachable_from = connection->opened_at;
    contact->unreachable_until = clock_now();
    control->own.lost_touch |= control_failed(control);
}

/* The peer takes this for our death. */
static void blame_self(struct control *control, const struct connection *connection)
{
    errno = connection->cause;
    int code = error_system(LCAL_ERROR_INTERNAL, "%s lost a control connection",
                            control_own_name(control).text);
    control_raise_locked(control, code, false);
}

void failure_detector_on_close(struct control *control, const struct connection *connection)
{
    int rank = contact_rank(control, connection);

    if (!contact_is_watched(control, connection))
        return;
    if (connection->state == CONNECTION_FAILED_HERE) {
        if (connection->was_authenticated)
            blame_self(control, connection);
    } else if (control->contacts[rank].presence != PEER_PRESENT) {
        return;
    } else if (connection->was_authenticated) {
        lose_authenticated(control, rank, connection);
    } else if (control->mux->is_served && connection_is_cut_off(connection)) {
        note_unreachable(control, rank, connection);
    } else if (connection->state != CONNECTION_ENDED) {
        contact_note_absence(control, rank);
        if (*connection->tls_failure) {
            error_format(
                "TLS from rank %d to %s failed: %s; give every rank a current certificate from "
                "the same CA",
                control->job.rank, control_name(control, rank).text, connection->tls_failure);
            control_raise_locked(control, LCAL_ERROR_BOOTSTRAP, false);
        }
    }
}
