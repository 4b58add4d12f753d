#include "control/control.h"

#include <stdlib.h>
#include <string.h>

#include "control/contact.h"
#include "control/leave.h"
#include "control/thread.h"

/* ---- Faults and status. From here to the public calls, the lock is held. ---- */

static void adopt_fault(struct control *control, const struct fault *fault)
{
    if (control_failed(control))
        return;
    control->fault = *fault;
    control->fault.text[ERROR_TEXT_BYTES - 1] = '\0';
    control->fault_code = fault->code; /* publishes the text to control_failed */
    contact_broadcast(control, CONTROL_FAULT, fault, sizeof(*fault));
    for (int traffic = 0; control->doorbells && traffic < TRAFFIC_KINDS; traffic++)
        doorbell_ring(&control->doorbells[traffic]);
}

void control_raise_locked(struct control *control, int code, bool names_call)
{
    struct fault fault = {code, names_call};

    snprintf(fault.text, sizeof(fault.text), "%s", error_text());
    adopt_fault(control, &fault);
}

static struct suspect chief_suspect(const struct control *control)
{
    struct stall chief = {NEVER, .suspect.rank = -1};

    for (const struct stall *stall = control->stalls;
         stall < control->stalls + MAX_STALLS && !chief.number; stall++)
        if (stall->since && stall->peer >= 0 && (stall->number || stall->since < chief.since))
            chief = *stall;
    return chief.suspect;
}

const struct status *control_own_status(struct control *control)
{
    control->own.suspect = chief_suspect(control);
    flight_recorder_copy(control->job.flight_recorder, &control->own.calls);
    return &control->own;
}

/* ---- Incoming frames ---- */

void control_on_frame(struct control *control, struct connection *connection,
                      const struct frame *frame)
{
    const struct fault *fault = frame->data;
    int rank = contact_rank(control, connection);

    if (frame->type == CONTROL_FORMED) {
        control->formed = true;
    } else if (frame->type == CONTROL_QUERY) {
        contact_send_fault(control, connection); /* a new part may have missed the flood */
        contact_send(control, connection, CONTROL_STATUS, control_own_status(control),
                     sizeof(struct status));
    } else if (frame->type == CONTROL_ABSENT) {
        contact_note_absence(control, rank);
    } else if (frame->type == CONTROL_FAULT && frame->bytes == sizeof(*fault) && fault->code < 0) {
        adopt_fault(control, fault);
    } else if (frame->type == CONTROL_STATUS || frame->type == CONTROL_GOODBYE) {
        contact_on_status(control, rank, frame);
    } else if (frame->type == CONTROL_CALLS && frame->bytes == sizeof(struct rank_calls)) {
        audit_on_calls(control, frame->data);
    } else if (frame->type == CONTROL_DEPARTURE && frame->bytes == sizeof(struct departure)) {
        audit_on_departure(control, frame->data);
    }
}

/* ---- Public calls ---- */

void control_raise(struct control *control, int code, bool names_call)
{
    pthread_mutex_lock(&control->mux->lock);
    control_raise_locked(control, code, names_call);
    pthread_mutex_unlock(&control->mux->lock);
}

void control_inquire(struct control *control, int rank, int64_t max_age, struct report *report)
{
    struct contact *contact = &control->contacts[rank];

    pthread_mutex_lock(&control->mux->lock);
    int64_t now = clock_now();
    if (rank == control->job.rank) {
        *report = (struct report){.answered_at = now, .status = *control_own_status(control)};
    } else {
        if (contact->presence == PEER_PRESENT && !control->has_left &&
            (!contact->answered_at || now - contact->answered_at > max_age))
            contact_query(control, rank);

        const struct connection *connection = contact_connection(control, rank);
        *report = (struct report){
            .presence = contact->presence,
            .answered_at = contact->answered_at,
            .silent_for = contact->silent_for,
            .cannot_ask = contact_peer(control, rank)->local_errno,
            .host_answers = connection && !connection_is_cut_off(connection),
            .out_of_reach = contact->unreachable_until - contact->unreachable_from >=
                            control->mux->loop.host_timeout,
            .status = contact->status ? *contact->status : (struct status){.suspect.rank = -1}};
    }
    pthread_mutex_unlock(&control->mux->lock);
}

int control_explain_attempt(struct control *control, int rank, int code)
{
    pthread_mutex_lock(&control->mux->lock);
    contact_explain_attempt(control, rank);
    pthread_mutex_unlock(&control->mux->lock);
    return code;
}

/* The old connection stays open, since the peer would take its end for a death. */
void control_query_anew(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];

    pthread_mutex_lock(&control->mux->lock);
    const struct connection *connection = contact_connection(control, rank);
    if (connection && !connection->local) {
        control->own.lost_touch |= connection_is_cut_off(connection);
        contact_peer(control, rank)->connection = NULL;
    }
    contact->silent_for = MIN(contact->silent_for, 1);
    pthread_mutex_unlock(&control->mux->lock);
}

bool control_is_explaining_mismatch(struct control *control)
{
    pthread_mutex_lock(&control->mux->lock);
    if (!control->has_left)
        audit_advance(control);
    bool explaining = control->audit.mismatch.number;
    pthread_mutex_unlock(&control->mux->lock);
    return explaining;
}

/* The first place is kept for the collective, of which one runs at a time. */
void control_set_stall(struct control *control, int *ticket, struct stall stall)
{
    pthread_mutex_lock(&control->mux->lock);
    for (int i = !stall.number; !*ticket && i < MAX_STALLS; i++)
        if (!control->stalls[i].since)
            *ticket = i + 1;
    if (*ticket)
        control->stalls[*ticket - 1] = stall;
    pthread_mutex_unlock(&control->mux->lock);
}

void control_clear_stall(struct control *control, int ticket)
{
    pthread_mutex_lock(&control->mux->lock);
    control->stalls[ticket - 1].since = 0;
    pthread_mutex_unlock(&control->mux->lock);
}

void control_set_shrink_state(struct control *control, const struct shrink_state *shrink_state)
{
    pthread_mutex_lock(&control->mux->lock);
    control->own.shrink_state = *shrink_state;
    contact_broadcast(control, CONTROL_STATUS, control_own_status(control), sizeof(struct status));
    pthread_mutex_unlock(&control->mux->lock);
}

void control_attach(struct control *control, struct doorbell *doorbells,
                    const _Atomic uint64_t *submitted)
{
    pthread_mutex_lock(&control->mux->lock);
    control->doorbells = doorbells;
    control->submitted = submitted;
    pthread_mutex_unlock(&control->mux->lock);
}

void control_announce_formed(struct control *control)
{
    pthread_mutex_lock(&control->mux->lock);
    contact_broadcast(control, CONTROL_FORMED, NULL, 0);
    pthread_mutex_unlock(&control->mux->lock);
}

/* ---- Life ---- */

/* `parent_ranks` is null if there is no parent. */
static int make_contacts(struct control *control, const struct control_job *job,
                         const struct control *parent, const int *parent_ranks)
{
    int mux_size = parent ? parent->mux->size : job->size;

    control->job = *job;
    control->contacts = calloc(job->size, sizeof(struct contact));
    control->rank_of = malloc(mux_size * sizeof(*control->rank_of));
    if (!control->contacts || !control->rank_of)
        return error_no_memory("the control plane");
    memset(control->rank_of, -1, mux_size * sizeof(*control->rank_of));
    for (int rank = 0; rank < job->size; rank++) {
        int mux_rank = parent ? parent->contacts[parent_ranks[rank]].mux_rank : rank;

        control->contacts[rank].mux_rank = mux_rank;
        control->rank_of[mux_rank] = (int16_t)rank;
    }
    audit_open(&control->audit, job->flight_recorder);
    return 0;
}

int control_open(struct control *control, const struct control_job *job,
                 const struct secret *secret, const struct interface *interface,
                 struct listen_address *listen_address)
{
    struct control_mux *mux;

    TRY(make_contacts(control, job, NULL, NULL));
    TRY(control_mux_open(job, secret, &mux));
    TRY(control_mux_add(mux, control));
    return job->size == 1 ? 0 : control_mux_listen(mux, interface, listen_address);
}

void control_learn(struct control *control, int rank, const struct listen_address *listen_address)
{
    const struct member *members = control->job.members;

    contact_peer(control, rank)->address = members[rank].host == members[control->job.rank].host
                                               ? socket_local(listen_address->local_name)
                                               : listen_address_tcp(listen_address);
}

int control_start(struct control *control)
{
    TRY(leave_watch_exit());
    return control_thread_serve(control->mux);
}

int control_open_part(struct control *control, const struct control_job *job,
                      const struct control *parent, const int *parent_ranks)
{
    struct control_mux *mux = parent->mux;

    TRY(make_contacts(control, job, parent, parent_ranks));
    pthread_mutex_lock(&mux->lock);
    int code = control_mux_add(mux, control);
    for (int distance = 1; !code && distance < job->size; distance *= 2) {
        int mux_rank = control->contacts[(job->rank + distance) % job->size].mux_rank;

        mux->peers[mux_rank].local_errno = 0;
        control_mux_connect(mux, mux_rank);
    }
    pthread_mutex_unlock(&mux->lock);
    return code;
}

static int await_connection(struct control *control, int rank, const struct control *parent,
                            int64_t deadline)
{
    int status;

    while ((status = contact_reach(control, rank)) == CONTACT_CONNECTING) {
        TRY(control_failure(parent));
        if (clock_now() >= deadline) {
            error_format("pid %d on %.35s has not accepted a connection in time; look there, or "
                         "raise LCCL_INIT_TIMEOUT",
                         control->job.members[rank].pid, control->job.members[rank].name);
            contact_explain_attempt(control, rank);
            return LCAL_ERROR_TIMEOUT;
        }
        control_mux_await(control->mux, clock_now() + RECONNECT_PAUSE);
    }
    return status;
}

int control_connect_part(struct control *control, const struct control *parent, int64_t deadline)
{
    const struct control_job *job = &control->job;
    int code = 0;

    pthread_mutex_lock(&control->mux->lock);
    for (int distance = 1; !code && distance < job->size; distance *= 2)
        code = await_connection(control, (job->rank + distance) % job->size, parent, deadline);
    pthread_mutex_unlock(&control->mux->lock);
    return code;
}

void control_close(struct control *control)
{
    if (control->mux) {
        control_leave(control);
        control_mux_release(control->mux);
    }
    for (int rank = 0; control->contacts && rank < control->job.size; rank++)
        free(control->contacts[rank].status);
    free(control->contacts);
    free(control->rank_of);
}
