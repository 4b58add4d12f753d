#include "comm/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/thread.h"

/* A dialler says HELLO first. STATUS and GOODBYE carry a struct status, FAULT a struct fault. */
enum { SAY_HELLO = 1, SAY_FORMED, SAY_ASK, SAY_STATUS, SAY_FAULT, SAY_GOODBYE };

#define TIME_TO_SAY_GOODBYE (250 * MILLISECOND)
#define REDIAL_PAUSE (20 * MILLISECOND)
#define LONGEST_GLANCE (100 * MILLISECOND)

struct hello {
    uint64_t token;
    int32_t from;
    int32_t to;
};

struct contact {
    struct control_card card;
    struct channel *channel; /* the one that we ask on */
    int presence;
    bool has_called;
    int lacking; /* errno, if the last attempt to reach it failed at this end */
    int64_t dialled_at;
    int64_t asked_at; /* when the open question was last pressed; 0 if there is none */
    int64_t silent_for;
    int64_t answered_at;
    struct status *status;
};

/* ---- Speaking. From here to the public calls, the lock is held. ---- */

static void tell_all(struct control *control, uint32_t type, const void *data, size_t bytes)
{
    for (int i = 0; i < control->board.count; i++)
        if (control->board.channels[i]->peer >= 0 || control->board.channels[i]->was_proven)
            channel_send(control->board.channels[i], type, data, bytes);
}

static void adopt_fault(struct control *control, const struct fault *fault)
{
    if (control_failed(control))
        return;
    control->fault = *fault;
    control->fault.text[ERROR_TEXT_BYTES - 1] = '\0';
    control->fault_code = fault->code; /* publishes the text to control_failed */
    tell_all(control, SAY_FAULT, fault, sizeof(*fault));
}

static void raise_locked(struct control *control, int code, bool names_call)
{
    struct fault fault = {code, names_call};

    snprintf(fault.text, sizeof(fault.text), "%s", error_text());
    adopt_fault(control, &fault);
}

static const struct status *own_status(struct control *control)
{
    history_copy(control->job.history, &control->own.calls);
    return &control->own;
}

static struct channel *dial(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    const struct member *members = control->job.members;
    const union address *tcp = &contact->card.tcp;
    struct socket_address address =
        members[rank].host == members[control->job.rank].host || tcp->any.sa_family == AF_UNSPEC
            ? socket_local(contact->card.local_name)
            : socket_tcp(&tcp->any, ntohs(tcp->v4.sin_port));
    struct hello hello = {control->job.token, control->job.rank, rank};

    contact->dialled_at = clock_now();
    contact->channel = switchboard_dial(&control->board, &address);
    contact->lacking = contact->channel ? 0 : ENOMEM;
    if (contact->channel) {
        contact->channel->peer = rank;
        channel_send(contact->channel, SAY_HELLO, &hello, sizeof(hello));
    }
    return contact->channel;
}

/* ---- Hearing ---- */

static void hear_hello(struct control *control, struct channel *channel, const struct frame *frame)
{
    const struct hello *hello = frame->data;

    if (frame->type != SAY_HELLO || frame->bytes != sizeof(*hello) ||
        hello->token != control->job.token || hello->to != control->job.rank || hello->from < 0 ||
        hello->from >= control->job.size) {
        channel_hang_up(channel);
        return;
    }
    channel->peer = hello->from;
    control->contacts[hello->from].has_called = true;
    if (control_failed(control))
        channel_send(channel, SAY_FAULT, &control->fault, sizeof(control->fault));
}

static bool is_sound(const struct status *status, int size)
{
    for (int i = 0; i < HISTORY_CALLS; i++)
        if (!call_is_known(&status->calls.calls[i]))
            return false;
    return status->suspect.rank >= -1 && status->suspect.rank < size;
}

static void hear_status(struct control *control, struct contact *contact, const struct frame *frame)
{
    if (frame->bytes != sizeof(struct status) || !is_sound(frame->data, control->job.size))
        return;
    if (!contact->status && !(contact->status = malloc(sizeof(struct status))))
        return;
    memcpy(contact->status, frame->data, sizeof(struct status));
    contact->asked_at = contact->silent_for = 0;
    contact->answered_at = clock_now();
}

static void heard(void *owner, struct channel *channel, const struct frame *frame)
{
    struct control *control = owner;
    const struct fault *fault = frame->data;

    if (channel->peer < 0) {
        hear_hello(control, channel, frame);
    } else if (frame->type == SAY_FORMED) {
        control->formed = true;
    } else if (frame->type == SAY_ASK) {
        channel_send(channel, SAY_STATUS, own_status(control), sizeof(struct status));
    } else if (frame->type == SAY_FAULT && frame->bytes == sizeof(*fault) && fault->code < 0) {
        adopt_fault(control, fault);
    } else if (frame->type == SAY_STATUS || frame->type == SAY_GOODBYE) {
        hear_status(control, &control->contacts[channel->peer], frame);
        if (frame->type == SAY_GOODBYE)
            control->contacts[channel->peer].presence = PEER_LEFT;
    }
}

static void raise_exhaustion(struct control *control, int cause)
{
    const struct control_job *job = &control->job;
    char who[MEMBER_TEXT_BYTES];

    member_describe(&job->members[job->rank], job->rank, who);
    errno = cause;
    raise_locked(control, error_system(LCAL_ERROR_INTERNAL, "%s lost a control connection", who),
                 false);
}

static void ended(void *owner, struct channel *channel)
{
    struct control *control = owner;
    char who[MEMBER_TEXT_BYTES];

    if (channel->state == CHANNEL_FAILED_HERE && channel->was_proven)
        raise_exhaustion(control, channel->cause); /* the peer takes this for our death */
    if (channel->peer < 0)
        return;
    struct contact *contact = &control->contacts[channel->peer];
    if (contact->channel == channel)
        contact->channel = NULL;
    if (channel->state == CHANNEL_FAILED_HERE) {
        contact->lacking = channel->cause;
    } else if (contact->presence != PEER_PRESENT) {
        return;
    } else if (channel->was_proven) {
        contact->presence = PEER_VANISHED;
        error_format("%s died or was cut off; see its output, then shrink or restart the job",
                     member_describe(&control->job.members[channel->peer], channel->peer, who));
        raise_locked(control, LCAL_ERROR_PEER_LOST, false);
    } else if (channel->state != CHANNEL_ENDED) {
        /* It may have left cleanly, which is no fault unless somebody waits for it. */
        contact->presence = PEER_VANISHED;
    }
}

static void *serve(void *argument)
{
    struct control *control = argument;

    pthread_mutex_lock(&control->lock);
    while (!control->stopping)
        switchboard_serve(&control->board, NEVER, &control->lock);
    pthread_mutex_unlock(&control->lock);
    return NULL;
}

/* ---- Public calls ---- */

static void unlock_and_ring(struct control *control)
{
    if (!control->stopping)
        switchboard_ring(&control->board);
    pthread_mutex_unlock(&control->lock);
}

void control_raise(struct control *control, int code, bool names_call)
{
    pthread_mutex_lock(&control->lock);
    raise_locked(control, code, names_call);
    unlock_and_ring(control);
}

static void ask(struct control *control, int rank, int64_t now)
{
    struct contact *contact = &control->contacts[rank];
    bool asked = contact->asked_at && contact->channel;

    /* Silence counts only while we listen: a rank that was stopped must not blame the others. */
    contact->silent_for += contact->asked_at ? MIN(now - contact->asked_at, LONGEST_GLANCE) : 1;
    contact->asked_at = now;
    if (!contact->channel && now - contact->dialled_at >= REDIAL_PAUSE)
        dial(control, rank);
    if (contact->channel && !asked) {
        channel_send(contact->channel, SAY_ASK, NULL, 0);
        switchboard_ring(&control->board);
    }
}

void control_inquire(struct control *control, int rank, int64_t max_age, struct report *report)
{
    struct contact *contact = &control->contacts[rank];

    pthread_mutex_lock(&control->lock);
    int64_t now = clock_now();
    if (rank == control->job.rank) {
        *report = (struct report){.answered_at = now, .status = *own_status(control)};
    } else {
        if (contact->presence == PEER_PRESENT && !control->stopping &&
            (!contact->answered_at || now - contact->answered_at > max_age))
            ask(control, rank, now);
        *report = (struct report){.presence = contact->presence,
                                  .answered_at = contact->answered_at,
                                  .silent_for = contact->silent_for,
                                  .cannot_ask = contact->lacking,
                                  .status.suspect.rank = -1};
        if (contact->status)
            report->status = *contact->status;
    }
    pthread_mutex_unlock(&control->lock);
}

void control_set_suspect(struct control *control, struct suspect suspect)
{
    pthread_mutex_lock(&control->lock);
    control->own.suspect = suspect;
    pthread_mutex_unlock(&control->lock);
}

void control_set_regrouping(struct control *control, const struct regrouping *regrouping)
{
    pthread_mutex_lock(&control->lock);
    control->own.regrouping = *regrouping;
    tell_all(control, SAY_STATUS, own_status(control), sizeof(struct status));
    unlock_and_ring(control);
}

void control_announce_formed(struct control *control)
{
    pthread_mutex_lock(&control->lock);
    tell_all(control, SAY_FORMED, NULL, 0);
    unlock_and_ring(control);
}

bool control_heard_formed(struct control *control)
{
    pthread_mutex_lock(&control->lock);
    bool formed = control->formed;
    pthread_mutex_unlock(&control->lock);
    return formed;
}

/* ---- Life ---- */

int control_open(struct control *control, const struct control_job *job,
                 const struct secret *secret, const struct interface *interface,
                 struct control_card *card)
{
    static const struct switchboard_calls calls = {heard, ended};

    control->contacts = calloc(job->size, sizeof(struct contact));
    if (!control->contacts)
        return error_no_memory("the control channel");
    control->job = *job;
    control->own.suspect.rank = -1;
    pthread_mutex_init(&control->lock, NULL);
    switchboard_init(&control->board, secret, &calls, control);
    if (job->size == 1)
        return 0;
    TRY(switchboard_add_alarm(&control->board));
    TRY(random_fill(&card->local_name, sizeof(card->local_name)));
    struct socket_address address = socket_local(card->local_name);
    TRY(switchboard_listen(&control->board, &address));
    if (!interface)
        return 0;
    address = socket_tcp(&interface->address.any, 0);
    TRY(switchboard_listen(&control->board, &address));
    memcpy(&card->tcp, &address, address.length);
    return 0;
}

void control_learn(struct control *control, int rank, const struct control_card *card)
{
    control->contacts[rank].card = *card;
}

int control_start(struct control *control)
{
    if (control->job.size == 1)
        return 0;
    TRY(thread_start(&control->thread, "lccl-control", serve, control));
    control->running = true;
    return 0;
}

static int connect_to(struct control *control, int rank, int64_t deadline)
{
    struct contact *contact = &control->contacts[rank];
    char who[MEMBER_TEXT_BYTES];

    member_describe(&control->job.members[rank], rank, who);
    errno = contact->lacking;
    if (contact->lacking)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot connect to %s", who);
    if (contact->presence != PEER_PRESENT)
        return error_set(LCAL_ERROR_PEER_LOST,
                         "%s died, or refuses connections; check it, and LCCL_SOCKET_IFNAME", who);
    if (!contact->channel && clock_now() - contact->dialled_at >= REDIAL_PAUSE) {
        dial(control, rank);
        switchboard_ring(&control->board);
    }
    if (contact->channel && contact->channel->was_proven)
        return 0;
    if (clock_now() < deadline)
        return 1;
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s cannot be reached; check the network, and LCCL_SOCKET_IFNAME", who);
}

/* A caller that is late has a deadline of its own, but cannot know that we failed to accept it. */
static int await_caller(const struct control *control, int rank)
{
    char who[MEMBER_TEXT_BYTES];

    if (control->contacts[rank].has_called || control_failed(control))
        return 0;
    if (!control->board.exhausted)
        return 1;
    member_describe(&control->job.members[rank], rank, who);
    errno = control->board.exhausted;
    return error_system(LCAL_ERROR_BOOTSTRAP, "cannot accept a connection from %s", who);
}

int control_connecting(struct control *control, int64_t deadline)
{
    int rank = control->job.rank;
    int size = control->job.size;
    int status = 0;

    pthread_mutex_lock(&control->lock);
    for (int distance = 1; distance < size && status >= 0; distance *= 2) {
        status = connect_to(control, (rank + distance) % size, deadline) ?: status;
        if (status >= 0 && clock_now() < deadline)
            status = await_caller(control, (rank + size - distance) % size) ?: status;
    }
    pthread_mutex_unlock(&control->lock);
    return status;
}

void control_leave(struct control *control)
{
    if (!control->contacts || control->stopping)
        return;
    pthread_mutex_lock(&control->lock);
    switchboard_ring(&control->board);
    control->stopping = true;
    pthread_mutex_unlock(&control->lock);
    if (control->running)
        pthread_join(control->thread, NULL);

    pthread_mutex_lock(&control->lock);
    tell_all(control, SAY_GOODBYE, own_status(control), sizeof(struct status));
    switchboard_close(&control->board,
                      clock_now() + TIME_TO_SAY_GOODBYE / (control_failed(control) ? 10 : 1));
    pthread_mutex_unlock(&control->lock);
}

void control_close(struct control *control)
{
    if (!control->contacts)
        return;
    control_leave(control);
    for (int rank = 0; rank < control->job.size; rank++)
        free(control->contacts[rank].status);
    free(control->contacts);
    pthread_mutex_destroy(&control->lock);
}
