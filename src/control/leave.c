#include "control/leave.h"

#include <stdlib.h>

#include "control/contact.h"

#define TIME_TO_COMPARE (200 * MILLISECOND)
#define TIME_TO_CHECK_COUNTS SECOND
#define POLL_INTERVAL (10 * MILLISECOND)

/* ---- Exit ---- */

static atomic_int exit_status;

void leave_note_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status & UINT8_MAX;
}

/* Not from a constructor: a handler that is older than main runs after the destructors. */
int leave_watch_exit(void)
{
    static atomic_bool watching;

    if (atomic_exchange(&watching, true) || on_exit(leave_note_exit, NULL) == 0)
        return 0;
    watching = false;
    return error_no_memory("an exit handler");
}

void control_raise_bad_exit(struct control *control)
{
    if (!exit_status)
        return;
    error_format("%s exited with status %d; see its output, then shrink or restart the job",
                 control_own_name(control).text, exit_status);
    control_raise(control, LCAL_ERROR_PEER_LOST, false);
}

/* ---- Leaving, with the lock held ---- */

/* Whether a control peer has yet to begin, or to finish, the calls that this rank has. */
static bool has_late_peer(const struct control *control, bool to_finish)
{
    const struct flight_recorder *own = control->job.flight_recorder;

    for (int i = 0; i < control->mux->loop.count; i++) {
        const struct connection *connection = control->mux->loop.connections[i];
        int rank = contact_rank(control, connection);

        if (rank < 0 || !connection->was_authenticated)
            continue;
        const struct contact *contact = &control->contacts[rank];
        if (contact->presence == PEER_PRESENT &&
            (!contact->status || contact->status->calls.begun < own->begun ||
             (to_finish && contact->status->calls.finished < own->finished)))
            return true;
    }
    return false;
}

/* The counts of an uneven call are in no flight recorder. Only a block's receiver can find that
 * they differ, and it has found that they do not once it has finished. */
static void compare_last_calls(struct control *control)
{
    bool is_uneven = collective_traits[control_own_status(control)->calls.calls->collective].uneven;
    int64_t deadline = clock_now() + (is_uneven ? TIME_TO_CHECK_COUNTS : TIME_TO_COMPARE);
    int64_t next_query = 0;

    for (int64_t pause = MILLISECOND / 2;;) {
        int64_t now = clock_now();

        audit_advance(control);
        bool may_wait = now < deadline && has_late_peer(control, is_uneven);
        if (control_failed(control) || !(may_wait || control->audit.mismatch.number))
            return;
        if (now >= next_query) {
            contact_broadcast_if_idle(control, CONTROL_QUERY, NULL, 0);
            pause = MIN(2 * pause, POLL_INTERVAL);
            next_query = now + pause;
        }
        control_mux_await(control->mux, next_query);
    }
}

static bool has_disagreement(const struct control *control)
{
    return control->fault_code == LCAL_ERROR_MISMATCH ||
           (control->fault_code == LCAL_ERROR_PEER_LOST && audit_has_outrun_departure(control));
}

int control_leave(struct control *control)
{
    if (!control->mux || control->has_left)
        return 0;
    pthread_mutex_lock(&control->mux->lock);
    if (control_own_status(control)->calls.count)
        compare_last_calls(control);
    contact_broadcast(control, CONTROL_GOODBYE, control_own_status(control), sizeof(struct status));
    control->has_left = true;
    control_mux_remove(control->mux, control, control_failed(control));
    bool disagrees = has_disagreement(control);
    pthread_mutex_unlock(&control->mux->lock);
    return disagrees ? control_failure(control) : 0;
}
