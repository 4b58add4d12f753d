#include "control/mux.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "control/contact.h"
#include "control/failure_detector.h"
#include "control/quorum.h"
#include "control/thread.h"

#define TIME_TO_HANG_UP (250 * MILLISECOND)
#define DELIVERY_POLL_INTERVAL (10 * MILLISECOND)

/* ---- Incoming frames ---- */

static void on_hello(const struct control_mux *mux, struct connection *connection,
                     const struct frame *frame)
{
    const struct hello *hello = frame->data;

    if (frame->type != MUX_HELLO || frame->bytes != sizeof(*hello) || hello->token != mux->token ||
        hello->to != mux->rank || hello->from < 0 || hello->from >= mux->size) {
        connection_hang_up(connection);
        return;
    }
    connection->peer = hello->from;
    for (struct control *control = mux->controls; control; control = control->next)
        if (contact_rank(control, connection) >= 0)
            contact_send_fault(control, connection);
}

static void on_allgather(struct control_mux *mux, struct mux_peer *peer, const struct frame *frame)
{
    if (peer->gathered)
        return;
    peer->gathered = malloc(frame->bytes + 1);
    peer->gathered_bytes = frame->bytes;
    if (peer->gathered)
        memcpy(peer->gathered, frame->data, frame->bytes);
    else
        mux->loop.exhausted = ENOMEM;
}

/* The keys are the tokens in the control planes' jobs. */
static int compare_tokens(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(uint64_t));
}

static struct control *find_control(const struct control_mux *mux, const uint64_t *token)
{
    char **found = tfind(token, &mux->by_token, compare_tokens);

    return found ? (struct control *)(*found - offsetof(struct control, job.token)) : NULL;
}

static void deliver(struct control_mux *mux, struct connection *connection,
                    const struct frame *frame)
{
    const uint64_t *token = frame->data;
    struct control *control = find_control(mux, token);

    if (control && contact_rank(control, connection) >= 0) {
        control_on_frame(control, connection,
                         &(struct frame){frame->type, frame->bytes - sizeof(*token), token + 1});
        control->audit.due = audit_advance(control);
        mux->next_audit = MIN(mux->next_audit, control->audit.due);
    } else if (frame->type == CONTROL_QUERY) {
        connection_send(connection, CONTROL_ABSENT, token, sizeof(*token));
    }
}

static void on_frame(void *owner, struct connection *connection, const struct frame *frame)
{
    struct control_mux *mux = owner;

    if (connection->peer < 0) {
        on_hello(mux, connection, frame);
        return;
    }
    survey_forget_silence(&mux->peers[connection->peer].survey);
    if (frame->type == MUX_ALLGATHER) {
        on_allgather(mux, &mux->peers[connection->peer], frame);
    } else if (frame->type == MUX_QUESTION) {
        survey_on_question(mux, connection->peer, frame);
    } else if (frame->type == MUX_ANSWERS) {
        survey_on_answers(mux, frame);
    } else if (frame->type == MUX_DISCONNECT && !connection->is_initiator) {
        connection->peer = -1; /* so its end is no death */
        connection_hang_up(connection);
    } else if (frame->type == MUX_CLOSING) {
        for (struct control *control = mux->controls; control; control = control->next)
            contact_note_absence(control, contact_rank(control, connection));
    } else if (frame->bytes >= sizeof(uint64_t)) {
        deliver(mux, connection, frame);
    }
}

static void on_close(void *owner, struct connection *connection)
{
    struct control_mux *mux = owner;
    struct mux_peer *peer = connection->peer < 0 ? NULL : &mux->peers[connection->peer];

    if (peer && connection->was_authenticated)
        survey_forget_silence(&peer->survey);
    if (peer && peer->connection == connection) {
        peer->connection = NULL;
        peer->connect_errno = connection->cause;
        peer->connect_failed = !connection->was_authenticated;
    }
    if (peer && connection->state == CONNECTION_FAILED_HERE)
        peer->local_errno = connection->cause;
    for (struct control *control = mux->controls; control; control = control->next) {
        if (connection->state == CONNECTION_LEFT_NOTICE)
            control->own.is_out |= quorum_notice_holds(control, connection);
        failure_detector_on_close(control, connection);
    }
}

/* ---- Connections ---- */

void control_mux_connect(struct control_mux *mux, int rank)
{
    struct mux_peer *peer = &mux->peers[rank];
    struct hello hello = {mux->token, mux->rank, rank};

    if (peer->connection || clock_now() - peer->connect_tried_at < RECONNECT_PAUSE)
        return;
    peer->connect_tried_at = clock_now();
    peer->connection = event_loop_connect(&mux->loop, &peer->address);
    peer->local_errno = peer->connection ? 0 : ENOMEM;
    if (peer->connection) {
        peer->connection->peer = rank;
        connection_send(peer->connection, MUX_HELLO, &hello, sizeof(hello));
    }
    control_thread_wake(mux);
}

/* Closes the connections that no control plane needs. Returns when to do so again. */
static int64_t hang_up_idle(struct control_mux *mux, int64_t now)
{
    int64_t next = NEVER;

    for (int i = 0; i < mux->loop.count; i++) {
        struct connection *connection = mux->loop.connections[i];
        int64_t needed_until = 0;

        if (!connection->is_initiator || connection->peer < 0)
            continue;
        for (struct control *control = mux->controls; control && needed_until < NEVER;
             control = control->next)
            needed_until = MAX(needed_until, contact_needs_until(control, connection));
        if (now < needed_until) {
            next = MIN(next, needed_until);
            continue;
        }
        if (mux->peers[connection->peer].connection == connection)
            mux->peers[connection->peer].connection = NULL;
        connection_send(connection, MUX_DISCONNECT, NULL, 0);
        connection_hang_up(connection);
        connection->peer = -1;
    }
    return next;
}

void control_mux_audit_soon(struct control_mux *mux, struct control *control)
{
    mux->next_audit = control->audit.due = 0;
    control_thread_wake(mux);
}

int64_t control_mux_advance(struct control_mux *mux)
{
    int64_t now = clock_now();

    if (now >= mux->next_audit) {
        mux->next_audit = NEVER;
        for (struct control *control = mux->controls; control; control = control->next) {
            int64_t due = audit_advance_if_due(control, now);

            mux->next_audit = MIN(mux->next_audit, due);
        }
    }

    int64_t next_hang_up = hang_up_idle(mux, now);
    return MIN(next_hang_up, mux->next_audit);
}

void control_mux_await(struct control_mux *mux, int64_t deadline)
{
    struct timespec end = clock_timespec(deadline);

    if (!mux->is_served) {
        event_loop_serve(&mux->loop, deadline);
        return;
    }
    control_thread_wake(mux);
    pthread_cond_clockwait(&mux->changed, &mux->lock, CLOCK_MONOTONIC, &end);
}

/* ---- Life ---- */

int control_mux_open(const struct control_job *job, const struct secret *secret,
                     struct control_mux **result)
{
    static const struct event_loop_calls calls = {on_frame, on_close};
    struct control_mux *mux = malloc(sizeof(*mux));
    struct mux_peer *peers = calloc(job->size, sizeof(*peers));

    if (!mux || !peers) {
        free(mux);
        free(peers);
        return error_no_memory("the control plane");
    }
    *mux = (struct control_mux){PTHREAD_MUTEX_INITIALIZER,
                                PTHREAD_COND_INITIALIZER,
                                job->token,
                                job->rank,
                                job->size,
                                .peers = peers};
    event_loop_init(&mux->loop, secret, &calls, mux);
    *result = mux;
    return 0;
}

int control_mux_listen(struct control_mux *mux, const struct interface *interface,
                       struct listen_address *listen_address)
{
    struct socket_address tcp = {0};
    uint64_t name;

    TRY(random_fill(&name, sizeof(name)));
    struct socket_address local = socket_local(name);
    TRY(event_loop_listen(&mux->loop, &local));
    if (interface) {
        mux->address = interface->address;
        tcp = socket_tcp(&interface->address.any, 0);
        TRY(event_loop_listen(&mux->loop, &tcp));
    }
    listen_address_write(listen_address, name, &tcp);
    return 0;
}

/* A part is first audited together with its parent. */
int control_mux_add(struct control_mux *mux, struct control *control)
{
    control->mux = mux;
    control->place = &mux->controls;
    control->next = mux->controls;
    if (control->next)
        control->next->place = &control->next;
    mux->controls = control;
    mux->holders++;
    if (!tsearch(&control->job.token, &mux->by_token, compare_tokens))
        return error_no_memory("the control plane");
    return 0;
}

/* A goodbye that an outage swallowed would make this a death, so it is seen to the peers' hosts. */
static void close_connections(struct control_mux *mux, bool is_hurried)
{
    int64_t deadline = clock_now() + TIME_TO_HANG_UP / (is_hurried ? 10 : 1);

    for (int i = 0; i < mux->loop.count; i++)
        connection_send(mux->loop.connections[i], MUX_CLOSING, NULL, 0);
    event_loop_hang_up(&mux->loop);
    while (!is_hurried && event_loop_is_delivering(&mux->loop))
        event_loop_serve(&mux->loop, clock_now() + DELIVERY_POLL_INTERVAL);
    event_loop_close(&mux->loop, deadline);
    for (int rank = 0; rank < mux->size; rank++)
        mux->peers[rank].connection = NULL;
}

void control_mux_remove(struct control_mux *mux, struct control *control, bool is_hurried)
{
    tdelete(&control->job.token, &mux->by_token, compare_tokens);
    *control->place = control->next;
    if (control->next)
        control->next->place = control->place;
    if (mux->controls) {
        control_thread_wake(mux);
        return;
    }
    pthread_mutex_unlock(&mux->lock);
    control_thread_drop(mux);
    close_connections(mux, is_hurried);
    pthread_mutex_lock(&mux->lock);
}

void control_mux_release(struct control_mux *mux)
{
    pthread_mutex_lock(&mux->lock);
    bool is_last = --mux->holders == 0;
    pthread_mutex_unlock(&mux->lock);
    if (!is_last)
        return;
    for (int rank = 0; rank < mux->size; rank++)
        free(mux->peers[rank].gathered);
    record_queue_expire(&mux->surveys.answers, NEVER);
    pthread_cond_destroy(&mux->changed);
    pthread_mutex_destroy(&mux->lock);
    free(mux->peers);
    free(mux);
}
