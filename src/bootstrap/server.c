#include "bootstrap/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "base/thread.h"
#include "bootstrap/joined_ranks.h"
#include "net/event_loop.h"

/* After trouble the meeting waits a little for ranks still on their way, to tell them too. */
#define GRACE_AFTER_DISPUTE (2 * SECOND)
#define GRACE_AFTER_FAILURE (400 * MILLISECOND)
#define TIME_TO_DELIVER (2 * SECOND)

struct meeting {
    struct switchboard board;
    struct welcome welcome;
    struct launch launch; /* of the rank that holds it */
    uint32_t awaited;     /* what every rank is to say next; 0 once they have finished */
    int speakers;         /* how many have said it */
    int64_t deadline;     /* for that */
    int64_t init_deadline;
    struct failure failure;
    bool has_called_roll;
    bool has_warned;
    struct guests guests;
};

static bool is_joining(const struct meeting *meeting)
{
    return meeting->awaited == SAY_JOIN;
}

/* Takes the error's message. The first failure counts. */
static void fail(struct meeting *meeting, int code, int64_t grace)
{
    if (!meeting->failure.code) {
        meeting->failure.code = code;
        snprintf(meeting->failure.text, sizeof(meeting->failure.text), "%s", error_text());
    }
    meeting->deadline = MIN(meeting->deadline, clock_now() + (is_joining(meeting) ? grace : 0));
}

static bool is_this_process(const struct meeting *meeting, const struct member *member)
{
    return member->pid == meeting->welcome.member.pid &&
           member->machine == meeting->welcome.member.machine;
}

/* ---- Joining ---- */

int meeting_check_descriptors(int size)
{
    return switchboard_check_limit("the process that holds the rendezvous", size, 1);
}

static int admit(struct meeting *meeting, struct channel *channel,
                 const struct application *application)
{
    TRY(guests_add(&meeting->guests, application, channel));
    if (switchboard_lacks_descriptors()) /* a rank of this process could not even say so */
        meeting->board.exhausted = errno;
    return meeting_check_descriptors(application->size);
}

/* The ranks must be able to name this process if it dies, so all hear when it joins. */
static void send_welcome(struct meeting *meeting, struct channel *channel)
{
    struct welcome *welcome = &meeting->welcome;
    const struct member *member =
        channel->peer < 0 ? NULL : &meeting->guests.by_rank[channel->peer]->application.member;
    bool is_holder = member && welcome->rank < 0 && is_this_process(meeting, member);

    if (is_holder)
        *welcome = (struct welcome){channel->peer, *member};
    for (int i = 0; i < meeting->board.count; i++) {
        struct channel *other = meeting->board.channels[i];

        if (other == channel || (is_holder && other->peer >= 0))
            channel_send(other, SAY_WELCOME, welcome, sizeof(*welcome));
    }
}

static void hear_application(struct meeting *meeting, struct channel *channel,
                             const struct frame *frame)
{
    struct application application = {0};
    int64_t now = clock_now();

    memcpy(&application, frame->data, MIN(frame->bytes, sizeof(application)));
    if (!is_joining(meeting) || application.size > MAX_RANKS || application.rank < 0 ||
        application.rank >= application.size) {
        channel_hang_up(channel);
        return;
    }
    if (launcher_tells_apart(&meeting->launch, &application.launch)) {
        channel_send(channel, SAY_OCCUPIED, NULL, 0);
        channel_hang_up(channel);
        return;
    }
    if (guests_disagree_with(&meeting->guests, &application))
        meeting->deadline = MIN(meeting->deadline, now + GRACE_AFTER_DISPUTE);
    meeting->speakers++;
    meeting->deadline = MIN(meeting->deadline, now + CLAMP(application.patience, 0, NEVER / 2));
    meeting->init_deadline =
        MIN(meeting->init_deadline, now + CLAMP(application.timeout, 0, NEVER / 2));

    int code = admit(meeting, channel, &application);
    if (code)
        fail(meeting, code,
             code == LCAL_ERROR_MISMATCH ? GRACE_AFTER_DISPUTE : GRACE_AFTER_FAILURE);
    send_welcome(meeting, channel);
}

/* Everyone has come, or the time is up. */
static int close_the_doors(struct meeting *meeting)
{
    switchboard_stop_listening(&meeting->board); /* the venue is free for another communicator */
    if (!meeting->guests.size)
        return error_set(LCAL_ERROR_TIMEOUT, "no rank joined in time");
    TRY(guests_check(&meeting->guests));
    meeting->awaited = SAY_LISTENING;
    meeting->speakers = 0;
    meeting->deadline = meeting->init_deadline;
    return guests_send_seating(&meeting->guests);
}

/* ---- The later rounds ---- */

static void end_round(struct meeting *meeting)
{
    if (meeting->awaited == SAY_LISTENING)
        guests_send_introductions(&meeting->guests);
    else
        guests_send_go_ahead(&meeting->guests);
    meeting->awaited = meeting->awaited == SAY_FINISHED ? 0 : meeting->awaited + 1;
    meeting->speakers = 0;
}

static int hear_guest(struct meeting *meeting, int rank, const struct frame *frame)
{
    struct guest *guest = meeting->guests.by_rank[rank];

    if (frame->type == SAY_WAITING && frame->bytes == sizeof(guest->dialling)) {
        memcpy(&guest->dialling, frame->data, frame->bytes);
        guest->is_waiting = true;
        return 0;
    }
    if (is_joining(meeting) || !meeting->awaited || frame->type != meeting->awaited ||
        guest->has_spoken ||
        frame->bytes != (frame->type == SAY_LISTENING ? sizeof(guest->doors) : 0))
        return error_set(LCAL_ERROR_BOOTSTRAP, "rank %d spoke out of turn during init", rank);
    memcpy(&guest->doors, frame->data, frame->bytes);
    guest->has_spoken = true;
    if (++meeting->speakers == meeting->guests.size)
        end_round(meeting);
    return 0;
}

static int run_out_of_time(struct meeting *meeting)
{
    if (meeting->awaited != SAY_CONNECTED || meeting->has_called_roll)
        return guests_blame_late(&meeting->guests);
    guests_call_roll(&meeting->guests);
    meeting->has_called_roll = true;
    meeting->deadline = clock_now() + TIME_FOR_ROLL_CALL;
    return 0;
}

static void heard(void *owner, struct channel *channel, const struct frame *frame)
{
    struct meeting *meeting = owner;
    const struct failure *failure = frame->data;
    bool is_guest = channel->peer >= 0;
    int code = 0;

    if ((frame->type == SAY_FAILURE || frame->type == SAY_CANCEL) &&
        frame->bytes == sizeof(*failure) && failure->code < 0 &&
        (is_guest || is_joining(meeting))) {
        meeting->speakers += !is_guest;
        code = error_set(failure->code, "%.*s", ERROR_TEXT_BYTES - 1, failure->text);
    } else if (is_guest) {
        code = hear_guest(meeting, channel->peer, frame);
    } else if (frame->type == SAY_JOIN) {
        hear_application(meeting, channel, frame);
    } else {
        channel_hang_up(channel);
    }
    if (code)
        fail(meeting, code, frame->type == SAY_CANCEL ? 0 : GRACE_AFTER_FAILURE);
}

static void ended(void *owner, struct channel *channel)
{
    struct meeting *meeting = owner;
    char who[MEMBER_TEXT_BYTES];

    if (channel->state == CHANNEL_FAILED_HERE)
        meeting->board.exhausted = channel->cause;
    if (*channel->tls_failure && !meeting->has_warned) {
        meeting->has_warned = true;
        log_line(LOG_WARN, "TLS with a caller at the rendezvous failed: %s", channel->tls_failure);
    }
    if (channel->peer < 0)
        return;
    struct guest *guest = meeting->guests.by_rank[channel->peer];
    guest->channel = NULL;
    if (channel->state != CHANNEL_FAILED_HERE)
        fail(meeting,
             error_set(LCAL_ERROR_PEER_LOST, "%s died or left during init; see its output",
                       member_describe(&guest->application.member, channel->peer, who)),
             GRACE_AFTER_FAILURE);
}

/* ---- The thread ---- */

/* Their descriptors may be needed to tell the next. A rank of this process is kept to the end, or
 * its program might exit first. */
static void dismiss_guests(struct meeting *meeting)
{
    for (int rank = 0; rank < meeting->guests.size; rank++) {
        struct guest *guest = meeting->guests.by_rank[rank];

        if (!guest || !guest->channel || is_this_process(meeting, &guest->application.member))
            continue;
        channel_send(guest->channel, SAY_FAILURE, &meeting->failure, sizeof(meeting->failure));
        channel_hang_up(guest->channel);
    }
}

static void fail_exhausted(struct meeting *meeting)
{
    errno = meeting->board.exhausted;
    fail(meeting,
         error_system(LCAL_ERROR_BOOTSTRAP, "the rendezvous (pid %d) cannot serve a rank",
                      (int)getpid()),
         GRACE_AFTER_FAILURE);
    descriptor_close(&meeting->board.alarm); /* held in reserve for this */
}

static int conduct(struct meeting *meeting)
{
    while (meeting->awaited) {
        bool late = clock_now() >= meeting->deadline;
        bool all_here = meeting->guests.size && meeting->speakers >= meeting->guests.size;

        if (meeting->failure.code && (late || all_here))
            return meeting->failure.code;
        if (meeting->failure.code)
            dismiss_guests(meeting);
        else if (is_joining(meeting) && (late || all_here))
            TRY(close_the_doors(meeting));
        else if (late)
            TRY(run_out_of_time(meeting));
        switchboard_serve(&meeting->board, meeting->deadline, NULL);
        if (meeting->board.exhausted)
            fail_exhausted(meeting);
    }
    return 0;
}

static void free_meeting(struct meeting *meeting)
{
    switchboard_close(&meeting->board, clock_now() + TIME_TO_DELIVER);
    guests_free(&meeting->guests);
    free(meeting);
}

static void *run(void *argument)
{
    struct meeting *meeting = argument;
    int code = conduct(meeting);

    switchboard_stop_listening(&meeting->board);
    if (code)
        fail(meeting, code, 0);
    for (int i = 0; code && i < meeting->board.count; i++)
        channel_send(meeting->board.channels[i], SAY_FAILURE, &meeting->failure,
                     sizeof(meeting->failure));
    free_meeting(meeting);
    return NULL;
}

static int open_doors(struct meeting *meeting, struct venue *venue)
{
    struct socket_address local = socket_local(venue->local_name);

    TRY(switchboard_add_alarm(&meeting->board));
    int code = switchboard_listen(&meeting->board, &local);
    if (!code && venue->listener)
        return switchboard_listen_on(&meeting->board, *venue->listener);
    if (!code && venue->tcp.length)
        code = switchboard_listen(&meeting->board, &venue->tcp);
    return code && errno == EADDRINUSE ? MEETING_HELD_ELSEWHERE : code;
}

int meeting_hold(struct venue *venue)
{
    static const struct switchboard_calls calls = {heard, ended};
    struct meeting *meeting = calloc(1, sizeof(*meeting));
    pthread_t thread;

    if (!meeting)
        return error_no_memory("the rendezvous");
    switchboard_init(&meeting->board, &venue->secret, &calls, meeting);
    meeting->awaited = SAY_JOIN;
    meeting->deadline = venue->lifetime ? clock_now() + venue->lifetime : NEVER;
    meeting->init_deadline = NEVER;
    meeting->welcome.rank = -1;
    meeting->launch = venue->launch;
    int code = member_identify("", &meeting->welcome.member);
    if (!code)
        code = open_doors(meeting, venue);
    if (!code)
        code = thread_start(&thread, "lccl-meeting", run, meeting);
    if (code)
        free_meeting(meeting);
    else
        pthread_detach(thread);
    return code;
}

int meeting_hold_new(struct venue *venue)
{
    int code = meeting_hold(venue);

    return code == MEETING_HELD_ELSEWHERE ? LCAL_ERROR_BOOTSTRAP : code;
}
