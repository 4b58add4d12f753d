#include "bootstrap/client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "bootstrap/server.h"
#include "control/control.h"

/* The meeting keeps the deadline, since it knows who is missing. A rank gives up only this much
 * later. */
#define MEETING_LEEWAY SECOND
#define LONGEST_RETRY (100 * MILLISECOND)
#define PARENT_POLL_INTERVAL (20 * MILLISECOND)
#define TIME_BEFORE_ADVICE (3 * SECOND)

static void heard(void *owner, struct channel *channel, const struct frame *frame)
{
    struct rendezvous *self = owner;

    if (frame->type == SAY_WELCOME && frame->bytes == sizeof(self->welcome)) {
        memcpy(&self->welcome, frame->data, frame->bytes);
        self->welcomed = true;
    } else if (frame->type == SAY_FAILURE && frame->bytes == sizeof(self->failure) &&
               ((const struct failure *)frame->data)->code < 0) {
        memcpy(&self->failure, frame->data, frame->bytes);
    } else if (frame->type == SAY_ANSWER && self->answer && frame->bytes == self->answer_bytes) {
        memcpy(self->answer, frame->data, frame->bytes);
        self->answer = NULL;
    } else if (frame->type == SAY_ROLL_CALL) {
        channel_send(channel, SAY_WAITING, &self->dialling, sizeof(self->dialling));
    } else {
        self->found_occupied |= frame->type == SAY_OCCUPIED;
        channel_hang_up(channel);
    }
}

static void ended(void *owner, struct channel *channel)
{
    struct rendezvous *self = owner;

    self->ending = *channel;
    self->was_hung_up_on |=
        channel->state == CHANNEL_ENDED && (!channel->cause || channel->cause == ECONNRESET);
    self->channel = NULL;
}

static const struct switchboard_calls calls = {heard, ended};

static const char *describe_holder(const struct rendezvous *self, char text[MEMBER_TEXT_BYTES])
{
    const struct member *member = &self->welcome.member;

    if (self->welcome.rank >= 0)
        return member_describe(member, self->welcome.rank, text);
    snprintf(text, MEMBER_TEXT_BYTES, "pid %d on %.35s", (int)member->pid, member->name);
    return text;
}

static bool has_parent_failed(const struct rendezvous *self)
{
    return self->parent && control_failed(self->parent);
}

static bool has_failed(const struct rendezvous *self)
{
    return self->failure.code || has_parent_failed(self);
}

/* When a wait must end, since nothing wakes it if the parent fails. */
static int64_t wake_time(const struct rendezvous *self, int64_t until)
{
    return self->parent ? MIN(until, clock_now() + PARENT_POLL_INTERVAL) : until;
}

/* The parent's failure, or the meeting's failure or loss, if any. */
static int check(const struct rendezvous *self)
{
    char who[MEMBER_TEXT_BYTES];

    if (has_parent_failed(self))
        return control_failure(self->parent);
    if (self->failure.code)
        return error_set(self->failure.code, "%.*s", ERROR_TEXT_BYTES - 1, self->failure.text);
    if (self->channel)
        return 0;
    errno = self->ending.cause;
    if (self->ending.state == CHANNEL_FAILED_HERE)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot talk to the rendezvous");
    return error_set(LCAL_ERROR_PEER_LOST,
                     "%s, which held the rendezvous, died or failed during init",
                     describe_holder(self, who));
}

static int check_in_time(const struct rendezvous *self)
{
    char who[MEMBER_TEXT_BYTES];

    TRY(check(self));
    if (clock_now() < self->deadline)
        return 0;
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s, which holds the rendezvous, stopped answering; check it and the network",
                     describe_holder(self, who));
}

/* Returns 0 without the answer if `until` comes first. */
static int await_answer(struct rendezvous *self, int64_t until)
{
    while (self->answer && clock_now() < until) {
        TRY(check_in_time(self));
        switchboard_serve(&self->board, wake_time(self, MIN(until, self->deadline)), NULL);
    }
    return 0;
}

/* The place for an answer is the caller's, so one that comes too late must not go there. */
static int end_round(struct rendezvous *self, int code)
{
    self->answer = NULL;
    return code;
}

/* ---- Joining ---- */

static int offer_to_hold(struct rendezvous *self, struct venue *venue, int rank)
{
    bool may_hold =
        venue->holder == HELD_BY_FIRST || (venue->holder == HELD_BY_RANK_0 && rank == 0);
    int held = may_hold ? meeting_hold(venue) : MEETING_HELD_ELSEWHERE;

    self->holds |= held == 0;
    venue->is_near |= self->holds;
    return MIN(held, 0);
}

static int dial(struct rendezvous *self, const struct socket_address *address)
{
    if (!address->length)
        return error_set(LCAL_ERROR_BOOTSTRAP, "the id is for another machine");
    self->channel = switchboard_dial(&self->board, address);
    return self->channel ? 0 : error_no_memory("the rendezvous");
}

static struct socket_address address_of(const struct venue *venue)
{
    return venue->is_near ? socket_local(venue->local_name) : venue->tcp;
}

static const char *describe_venue(const struct venue *venue, char text[SOCKET_TEXT_BYTES])
{
    return venue->tcp.length ? socket_describe(&venue->tcp, text) : "this host";
}

static int explain_denial(const struct rendezvous *self, const struct venue *venue)
{
    char where[SOCKET_TEXT_BYTES];

    if (*self->ending.tls_failure)
        return error_set(LCAL_ERROR_BOOTSTRAP,
                         "TLS with what listens on %s failed: %s; give every rank a current "
                         "certificate from the same CA",
                         describe_venue(venue, where), self->ending.tls_failure);
    return error_set(LCAL_ERROR_BOOTSTRAP,
                     "what listens on %s is another job or user; give every rank the same id, "
                     "or the same LCCL_SECRET, LCCL_JOB_ID and instance id",
                     describe_venue(venue, where));
}

/* Returns 0 whether or not this rank was let in, unless there is no point in trying again. */
static int knock(struct rendezvous *self, const struct venue *venue, struct application application,
                 int64_t began)
{
    struct socket_address address = address_of(venue);
    int64_t give_up = began + application.patience + (self->holds ? MEETING_LEEWAY : 0);
    char where[SOCKET_TEXT_BYTES];

    TRY(dial(self, &address));
    application.patience -= clock_now() - began;
    application.timeout -= clock_now() - began;
    application.launch = venue->launch;
    channel_send(self->channel, SAY_JOIN, &application, sizeof(application));
    while (self->channel && !self->welcomed && !has_failed(self) && clock_now() < give_up)
        switchboard_serve(&self->board, wake_time(self, give_up), NULL);

    if (self->welcomed || self->channel || has_failed(self))
        return has_failed(self) ? check(self) : 0;
    if (self->ending.state == CHANNEL_FAILED_HERE)
        return check(self);
    if (self->ending.state == CHANNEL_DENIED && !venue->is_shared)
        return explain_denial(self, venue);
    if (self->ending.state == CHANNEL_NOBODY_LISTENS && venue->holder == HELD_ALREADY)
        return error_set(LCAL_ERROR_BOOTSTRAP,
                         "nobody answers for the unique id on %s: it has been used, or the process "
                         "that made it has ended; make a new one",
                         socket_describe(&address, where));
    return 0;
}

static int give_up_joining(const struct rendezvous *self, const struct venue *venue)
{
    char where[SOCKET_TEXT_BYTES];

    if (self->ending.state == CHANNEL_DENIED)
        return explain_denial(self, venue);
    if (self->found_occupied)
        return error_set(LCAL_ERROR_TIMEOUT,
                         "another launch kept %s for too long; give each job its own port",
                         describe_venue(venue, where));
    if (self->was_hung_up_on && venue->holder == HELD_BY_RANK_0)
        return error_set(LCAL_ERROR_TIMEOUT,
                         "what listens on %s hung up, and rank 0 did not answer there in time; "
                         "check the address, and that all ranks or none use TLS",
                         describe_venue(venue, where));
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s did not answer on %s in time; check it, the network and "
                     "LCCL_SOCKET_IFNAME, or raise LCCL_INIT_TIMEOUT",
                     venue->holder == HELD_BY_RANK_0 ? "rank 0" : "the rendezvous",
                     describe_venue(venue, where));
}

/* Soon enough for somebody who watches the log, and before the deadline. */
static int64_t time_to_advise(const struct application *application, int64_t began)
{
    return began + MIN(TIME_BEFORE_ADVICE, application->patience / 2);
}

static int get_in(struct rendezvous *self, struct venue venue,
                  const struct application *application, int64_t began)
{
    int64_t advise_at = time_to_advise(application, began);
    char where[SOCKET_TEXT_BYTES];

    for (int64_t pause = MILLISECOND;; pause = MIN(2 * pause, LONGEST_RETRY)) {
        TRY(offer_to_hold(self, &venue, application->rank));
        TRY(knock(self, &venue, *application, began));
        if (self->welcomed)
            return 0;
        if (self->channel || clock_now() >= began + application->patience)
            return give_up_joining(self, &venue);
        if (self->found_occupied && clock_now() >= advise_at) {
            log_line(LOG_WARN,
                     "rank %d waits for another launch to leave %s; if the two are one job, give "
                     "every rank the same LCCL_JOB_ID",
                     application->rank, describe_venue(&venue, where));
            advise_at = NEVER;
        }
        clock_sleep(pause);
    }
}

static int await_seating(struct rendezvous *self, const struct venue *venue,
                         const struct application *application, int64_t began)
{
    int code = await_answer(self, time_to_advise(application, began));

    if (!code && self->answer && self->holds && venue->advises_early)
        log_line(LOG_WARN, "rank %d of %d is waiting for other ranks; %s", application->rank,
                 application->size, venue->advice);
    return code ?: await_answer(self, NEVER);
}

int rendezvous_join(struct rendezvous *self, const struct venue *venue,
                    const struct application *application, struct seating *seating)
{
    int64_t began = clock_now();

    *self = (struct rendezvous){
        .deadline = began + application->timeout + TIME_FOR_ROLL_CALL + MEETING_LEEWAY,
        .dialling = -1,
        .answer = seating,
        .answer_bytes = sizeof(*seating),
        .size = application->size,
        .parent = venue->parent,
    };
    switchboard_init(&self->board, &venue->secret, &calls, self);
    int code =
        get_in(self, *venue, application, began) ?: await_seating(self, venue, application, began);
    if (code == LCAL_ERROR_TIMEOUT && venue->advice)
        error_format("%s; %s", error_text(), venue->advice);
    return end_round(self, code);
}

/* ---- The later rounds ---- */

static int say(struct rendezvous *self, struct frame words, void *answer, size_t answer_bytes)
{
    TRY(check(self));
    self->answer = answer ?: self; /* an empty one is awaited too */
    self->answer_bytes = answer_bytes;
    channel_send(self->channel, words.type, words.data, words.bytes);
    return end_round(self, await_answer(self, NEVER));
}

int rendezvous_say_listening(struct rendezvous *self, const struct doors *doors,
                             struct introduction introductions[MAX_INTRODUCTIONS])
{
    return say(self, (struct frame){SAY_LISTENING, sizeof(*doors), doors}, introductions,
               introduction_count(self->size) * sizeof(*introductions));
}

int rendezvous_say_connected(struct rendezvous *self)
{
    return say(self, (struct frame){SAY_CONNECTED}, NULL, 0);
}

int rendezvous_say_finished(struct rendezvous *self)
{
    return say(self, (struct frame){SAY_FINISHED}, NULL, 0);
}

int rendezvous_wait_beside(struct rendezvous *self, struct switchboard *other, int64_t until)
{
    TRY(check(self));
    other->bystander = self->channel->socket;
    switchboard_serve(other, wake_time(self, MIN(until, self->deadline)), NULL);
    other->bystander = -1;
    switchboard_serve(&self->board, 0, NULL);
    return check_in_time(self);
}

int rendezvous_explain(struct rendezvous *self, int code)
{
    int64_t until = clock_now() + TIME_FOR_NEWS;

    if (!code || code == LCAL_ERROR_OUT_OF_MEMORY)
        return code;
    while (self->channel && !has_failed(self) && clock_now() < until)
        switchboard_serve(&self->board, wake_time(self, until), NULL);
    return check(self) ?: code;
}

/* ---- Leaving ---- */

static struct failure own_failure(int code, const char *who)
{
    struct failure failure = {.code = code};

    snprintf(failure.text, sizeof(failure.text), "%s failed in init: %.400s", who, error_text());
    return failure;
}

static void say_failure(struct rendezvous *self, const struct failure *failure)
{
    channel_send(self->channel, has_parent_failed(self) ? SAY_CANCEL : SAY_FAILURE, failure,
                 sizeof(*failure));
}

/* The meeting hangs up when it has told everyone. If it is in this process, the program must not
 * get the chance to exit before that. */
static void await_hang_up(struct rendezvous *self, int64_t until)
{
    while (self->channel && clock_now() < until)
        switchboard_serve(&self->board, until, NULL);
}

void rendezvous_leave(struct rendezvous *self, int code, const char *who)
{
    int64_t until = clock_now() + MEETING_LEEWAY;
    bool hosts = self->welcomed && self->welcome.member.pid == getpid();

    if (code && self->channel && self->welcomed && !self->failure.code) {
        struct failure failure = own_failure(code, who);

        say_failure(self, &failure);
    }
    if (hosts)
        await_hang_up(self, until);
    switchboard_close(&self->board, code && !has_parent_failed(self) ? until : 0);
}

void rendezvous_excuse(const struct venue *given, int rank, int code, const char *who)
{
    struct failure failure = own_failure(code, who);
    struct rendezvous self = {.parent = given->parent};
    struct venue venue = *given;
    int64_t until = clock_now() + MEETING_LEEWAY;
    char message[ERROR_TEXT_BYTES];

    snprintf(message, sizeof(message), "%s", error_text());
    switchboard_init(&self.board, &venue.secret, &calls, &self);
    offer_to_hold(&self, &venue, rank); /* if that fails, another rank may yet be holding it */
    struct socket_address address = address_of(&venue);
    while (clock_now() < until && dial(&self, &address) == 0) {
        say_failure(&self, &failure);
        await_hang_up(&self, until);
        if (self.ending.state != CHANNEL_FAILED_HERE)
            break;
        clock_sleep(LONGEST_RETRY);
    }
    switchboard_close(&self.board, 0);
    error_format("%s", message);
}
