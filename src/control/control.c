#include "control/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/thread.h"
#include "control/contact.h"
#include "control/failure_detector.h"
#include "control/leave.h"
#include "control/quorum.h"

/* ---- Faults and status. From here to the public calls, the lock is held. ---- */

static void adopt_fault(struct control *control, const struct fault *fault)
{
    if (control_failed(control))
        return;
    control->fault = *fault;
    control->fault.text[ERROR_TEXT_BYTES - 1] = '\0';
    control->fault_code = fault->code; /* publishes the text to control_failed */
    contact_broadcast(control, CONTROL_FAULT, fault, sizeof(*fault));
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
         stall < control->stalls + MAX_STALLS && !chief.is_collective; stall++)
        if (stall->since && (stall->is_collective || stall->since < chief.since))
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

static void on_hello(struct control *control, struct connection *connection,
                     const struct frame *frame)
{
    const struct hello *hello = frame->data;

    if (frame->type != CONTROL_HELLO || frame->bytes != sizeof(*hello) ||
        hello->token != control->job.token || hello->to != control->job.rank || hello->from < 0 ||
        hello->from >= control->job.size) {
        connection_hang_up(connection);
        return;
    }
    connection->peer = hello->from;
    if (control_failed(control))
        connection_send(connection, CONTROL_FAULT, &control->fault, sizeof(control->fault));
}

static void on_allgather(struct control *control, int rank, const struct frame *frame)
{
    struct contact *contact = &control->contacts[rank];

    if (contact->gathered)
        return;
    contact->gathered = malloc(frame->bytes + 1);
    contact->gathered_bytes = frame->bytes;
    if (contact->gathered)
        memcpy(contact->gathered, frame->data, frame->bytes);
    else
        control->loop.exhausted = ENOMEM;
}

static void on_frame(void *owner, struct connection *connection, const struct frame *frame)
{
    struct control *control = owner;
    const struct fault *fault = frame->data;

    if (connection->peer < 0) {
        on_hello(control, connection, frame);
    } else if (frame->type == CONTROL_ALLGATHER) {
        on_allgather(control, connection->peer, frame);
    } else if (frame->type == CONTROL_DISCONNECT && !connection->is_initiator) {
        connection->peer = -1; /* so its end is no death */
        connection_hang_up(connection);
    } else if (frame->type == CONTROL_FORMED) {
        control->formed = true;
    } else if (frame->type == CONTROL_QUERY) {
        connection_send(connection, CONTROL_STATUS, control_own_status(control),
                        sizeof(struct status));
    } else if (frame->type == CONTROL_FAULT && frame->bytes == sizeof(*fault) && fault->code < 0) {
        adopt_fault(control, fault);
    } else if (frame->type == CONTROL_STATUS || frame->type == CONTROL_GOODBYE) {
        contact_on_status(control, connection->peer, frame);
    } else if (frame->type == CONTROL_CALLS && frame->bytes == sizeof(struct rank_calls)) {
        audit_on_calls(control, frame->data);
    } else if (frame->type == CONTROL_DEPARTURE && frame->bytes == sizeof(struct departure)) {
        audit_on_departure(control, frame->data);
    }
}

static void on_close(void *owner, struct connection *connection)
{
    struct control *control = owner;

    /* The peer takes this for our death. */
    if (connection->state == CONNECTION_FAILED_HERE && connection->was_authenticated) {
        errno = connection->cause;
        int code = error_system(LCAL_ERROR_INTERNAL, "%s lost a control connection",
                                control_own_name(control).text);
        control_raise_locked(control, code, false);
    }
    if (connection->state == CONNECTION_LEFT_NOTICE)
        control->own.is_out |= quorum_notice_holds(control, connection);
    if (connection->peer >= 0)
        failure_detector_on_close(control, connection);
}

static void *serve(void *argument)
{
    struct control *control = argument;

    pthread_mutex_lock(&control->lock);
    while (!control->stopping) {
        int64_t next_audit = audit_advance(control);
        /* After a failure every connection stays, to tell a rank if a shrink leaves it behind. */
        int64_t until = control_failed(control) ? NEVER : contact_hang_up_idle(control);

        event_loop_serve(&control->loop, MIN(until, next_audit), &control->lock);
    }
    pthread_mutex_unlock(&control->lock);
    return NULL;
}

/* ---- Public calls ---- */

static void unlock_and_wake(struct control *control)
{
    if (!control->stopping)
        event_loop_wake(&control->loop);
    pthread_mutex_unlock(&control->lock);
}

void control_raise(struct control *control, int code, bool names_call)
{
    pthread_mutex_lock(&control->lock);
    control_raise_locked(control, code, names_call);
    unlock_and_wake(control);
}

void control_inquire(struct control *control, int rank, int64_t max_age, struct report *report)
{
    struct contact *contact = &control->contacts[rank];

    pthread_mutex_lock(&control->lock);
    int64_t now = clock_now();
    if (rank == control->job.rank) {
        *report = (struct report){.answered_at = now, .status = *control_own_status(control)};
    } else {
        if (contact->presence == PEER_PRESENT && !control->stopping &&
            (!contact->answered_at || now - contact->answered_at > max_age))
            contact_query(control, rank);
        *report = (struct report){
            .presence = contact->presence,
            .answered_at = contact->answered_at,
            .silent_for = contact->silent_for,
            .cannot_ask = contact->local_errno,
            .host_answers = contact->connection && !connection_is_cut_off(contact->connection),
            .out_of_reach = contact->unreachable_until - contact->unreachable_from >=
                            control->loop.host_timeout,
            .status = contact->status ? *contact->status : (struct status){.suspect.rank = -1}};
    }
    pthread_mutex_unlock(&control->lock);
}

/* The old connection stays open, since the peer would take its end for a death. */
void control_query_anew(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];

    pthread_mutex_lock(&control->lock);
    if (!control->stopping && contact->connection && !contact->connection->local) {
        control->own.lost_touch |= connection_is_cut_off(contact->connection);
        contact->connection = NULL;
    }
    contact->silent_for = MIN(contact->silent_for, 1);
    pthread_mutex_unlock(&control->lock);
}

bool control_is_explaining_mismatch(struct control *control)
{
    pthread_mutex_lock(&control->lock);
    if (!control->stopping)
        audit_advance(control);
    bool explaining = control->audit.mismatch.number;
    pthread_mutex_unlock(&control->lock);
    return explaining;
}

/* The first place is kept for the collective, of which one runs at a time. */
void control_set_stall(struct control *control, int *ticket, struct stall stall)
{
    pthread_mutex_lock(&control->lock);
    for (int i = !stall.is_collective; !*ticket && i < MAX_STALLS; i++)
        if (!control->stalls[i].since)
            *ticket = i + 1;
    if (*ticket)
        control->stalls[*ticket - 1] = stall;
    pthread_mutex_unlock(&control->lock);
}

void control_clear_stall(struct control *control, int ticket)
{
    pthread_mutex_lock(&control->lock);
    control->stalls[ticket - 1].since = 0;
    pthread_mutex_unlock(&control->lock);
}

void control_set_shrink_state(struct control *control, const struct shrink_state *shrink_state)
{
    pthread_mutex_lock(&control->lock);
    control->own.shrink_state = *shrink_state;
    contact_broadcast(control, CONTROL_STATUS, control_own_status(control), sizeof(struct status));
    unlock_and_wake(control);
}

void control_announce_formed(struct control *control)
{
    pthread_mutex_lock(&control->lock);
    contact_broadcast(control, CONTROL_FORMED, NULL, 0);
    unlock_and_wake(control);
}

/* ---- Life ---- */

static int start_listening(struct control *control, const struct interface *interface,
                           struct listen_address *listen_address)
{
    struct socket_address tcp = {0};
    uint64_t name;

    TRY(random_fill(&name, sizeof(name)));
    struct socket_address local = socket_local(name);
    TRY(event_loop_listen(&control->loop, &local));
    if (interface) {
        control->address = interface->address;
        tcp = socket_tcp(&interface->address.any, 0);
        TRY(event_loop_listen(&control->loop, &tcp));
    }
    listen_address_write(listen_address, name, &tcp);
    return 0;
}

int control_open(struct control *control, const struct control_job *job,
                 const struct secret *secret, const struct interface *interface,
                 struct listen_address *listen_address)
{
    static const struct event_loop_calls calls = {on_frame, on_close};

    control->contacts = calloc(job->size, sizeof(struct contact));
    if (!control->contacts)
        return error_no_memory("the control plane");
    control->job = *job;
    audit_open(&control->audit, job->flight_recorder);
    pthread_mutex_init(&control->lock, NULL);
    event_loop_init(&control->loop, secret, &calls, control);
    if (job->size == 1)
        return 0;
    TRY(event_loop_add_wakeup(&control->loop));
    return start_listening(control, interface, listen_address);
}

void control_learn(struct control *control, int rank, const struct listen_address *listen_address)
{
    control->contacts[rank].listen_address = *listen_address;
}

int control_start(struct control *control)
{
    TRY(leave_watch_exit());
    if (control->job.size == 1)
        return 0;
    pthread_mutex_lock(&control->lock);
    int code = thread_start(&control->thread, "lccl-control", serve, control);
    control->running = !code;
    pthread_mutex_unlock(&control->lock);
    return code;
}

void control_close(struct control *control)
{
    if (!control->contacts)
        return;
    control_leave(control);
    for (int rank = 0; rank < control->job.size; rank++) {
        free(control->contacts[rank].status);
        free(control->contacts[rank].gathered);
    }
    free(control->contacts);
    pthread_mutex_destroy(&control->lock);
}
