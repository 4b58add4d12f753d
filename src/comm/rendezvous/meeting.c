#include "comm/rendezvous/meeting.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "base/random.h"
#include "base/thread.h"
#include "comm/rendezvous/protocol.h"
#include "comm/wire/switchboard.h"
#include "transport/transport.h"

/* After trouble the meeting waits a little for ranks still on their way, to tell them too. */
#define GRACE_AFTER_DISPUTE (2 * SECOND)
#define GRACE_AFTER_FAILURE (400 * MILLISECOND)
#define TIME_TO_DELIVER (2 * SECOND)

enum { SPARE_DESCRIPTORS = 64 };

struct guest {
    struct application application;
    struct channel *channel;
    bool has_shared; /* in this round */
};

struct meeting {
    struct switchboard board;
    struct welcome welcome;
    int size; /* the largest that anyone claims */
    int arrivals;
    int64_t deadline; /* of the present round */
    int64_t init_deadline;
    struct failure failure;
    bool formed;
    bool finished;
    bool has_warned;
    int shares;
    struct frame share; /* the type and length of this round's */
    char *gathered[2];  /* this round's, and the last one's, which may still be on its way */
    struct guest *guests[MOST_RANKS];
};

/* Takes the error's message. The first failure counts. */
static void fail(struct meeting *meeting, int code, int64_t grace)
{
    if (!meeting->failure.code) {
        meeting->failure.code = code;
        snprintf(meeting->failure.text, sizeof(meeting->failure.text), "%s", error_text());
    }
    meeting->deadline = MIN(meeting->deadline, clock_now() + (meeting->formed ? 0 : grace));
}

static bool is_this_process(const struct meeting *meeting, const struct member *member)
{
    return member->pid == meeting->welcome.member.pid &&
           member->machine == meeting->welcome.member.machine;
}

static void send_to_all(struct meeting *meeting, const void *data, size_t bytes)
{
    for (int rank = 0; rank < meeting->size; rank++) {
        meeting->guests[rank]->has_shared = false;
        if (meeting->guests[rank]->channel)
            channel_send_borrowed(meeting->guests[rank]->channel, SAY_ROSTER, data, bytes);
    }
}

/* ---- Joining ---- */

struct question {
    const struct meeting *meeting;
    int term; /* or one of these: */
};

enum { ASK_VERSION = -2, ASK_SIZE = -1 };

static bool answer(const void *context, int rank, uint64_t *key, struct text *words)
{
    const struct question *question = context;
    const struct guest *guest = question->meeting->guests[rank];

    if (!guest)
        return false;
    const struct application *application = &guest->application;
    if (question->term >= 0) {
        const struct term *term = &application->terms[question->term];

        *key = term->key;
        text_add(words, "%.*s", (int)sizeof(term->words), term->words);
    } else {
        bool version = question->term == ASK_VERSION;

        *key = version ? application->version : application->size;
        text_add(words, "%s %d", version ? "LCCL version" : "rankSize", (int)*key);
    }
    return true;
}

/* Returns the error, if the ranks that have come disagree. */
static int find_dispute(const struct meeting *meeting, struct member *members)
{
    struct question question = {meeting, ASK_VERSION};
    struct poll_of_ranks poll = {meeting->size, members, &question, "has", answer};
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < meeting->size; rank++)
        if (meeting->guests[rank])
            members[rank] = meeting->guests[rank]->application.member;
    for (; question.term < MOST_TERMS; question.term++)
        if (member_describe_dissent(&poll, &text))
            return error_set(LCAL_ERROR_MISMATCH, "%s; make it the same on every rank", buffer);
    return 0;
}

static int blame_absent(const struct meeting *meeting)
{
    bool absent[MOST_RANKS];
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < meeting->size; rank++)
        absent[rank] =
            meeting->formed ? !meeting->guests[rank]->has_shared : !meeting->guests[rank];
    text_add_ranks(&text, absent, meeting->size);
    return error_set(LCAL_ERROR_TIMEOUT, "%s %s in time; look there, or raise LCCL_INIT_TIMEOUT",
                     buffer, meeting->formed ? "did not finish init" : "did not join");
}

/* Everyone has come, or the time is up. */
static int close_the_doors(struct meeting *meeting)
{
    size_t bytes = sizeof(struct roster) + meeting->size * sizeof(struct member);
    struct roster *roster = calloc(1, bytes);

    switchboard_stop_listening(&meeting->board); /* the venue is free for another communicator */
    meeting->gathered[1] = (char *)roster;
    if (!roster)
        return error_no_memory("the rendezvous");
    TRY(find_dispute(meeting, roster->members));
    if (meeting->arrivals < meeting->size)
        return blame_absent(meeting);
    TRY(random_fill(&roster->token, sizeof(roster->token)));
    meeting->formed = true;
    meeting->deadline = meeting->init_deadline;
    send_to_all(meeting, roster, bytes);
    return 0;
}

static bool differ(const struct application *one, const struct application *other)
{
    bool different = one->version != other->version || one->size != other->size;

    for (int i = 0; i < MOST_TERMS; i++)
        different |= one->terms[i].key != other->terms[i].key;
    return different;
}

int meeting_check_descriptors(int size)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        (rlim_t)size + SPARE_DESCRIPTORS <= limit.rlim_cur || size < SPARE_DESCRIPTORS)
        return 0;
    return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                     "the process that holds the rendezvous (pid %d) needs %d descriptors for %d "
                     "ranks but may have %d; raise the limit with ulimit -n",
                     (int)getpid(), size + SPARE_DESCRIPTORS, size, (int)limit.rlim_cur);
}

static int seat(struct meeting *meeting, struct channel *channel,
                const struct application *application)
{
    struct guest **guest = &meeting->guests[application->rank];

    if (*guest)
        return error_set(LCAL_ERROR_MISMATCH,
                         "rank %d is claimed twice, by pid %d on %.35s and by pid %d on %.35s; "
                         "number the ranks from 0 to %d",
                         application->rank, (*guest)->application.member.pid,
                         (*guest)->application.member.name, application->member.pid,
                         application->member.name, application->size - 1);
    *guest = malloc(sizeof(**guest));
    if (!*guest)
        return error_no_memory("the rendezvous");
    **guest = (struct guest){*application, channel};
    channel->peer = application->rank;
    if (switchboard_lacks_descriptors()) /* a rank of this process could not even say so */
        meeting->board.exhausted = errno;
    return meeting_check_descriptors(application->size);
}

/* The ranks must be able to name this process if it dies, so all hear when it joins. */
static void send_welcome(struct meeting *meeting, struct channel *channel)
{
    struct welcome *welcome = &meeting->welcome;
    const struct member *member =
        channel->peer < 0 ? NULL : &meeting->guests[channel->peer]->application.member;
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
    if (meeting->formed || application.size > MOST_RANKS || application.rank < 0 ||
        application.rank >= application.size) {
        channel_hang_up(channel);
        return;
    }
    for (int rank = 0; rank < meeting->size; rank++) {
        if (!meeting->guests[rank])
            continue;
        if (differ(&application, &meeting->guests[rank]->application))
            meeting->deadline = MIN(meeting->deadline, now + GRACE_AFTER_DISPUTE);
        break;
    }
    meeting->arrivals++;
    meeting->size = MAX(meeting->size, application.size);
    meeting->deadline = MIN(meeting->deadline, now + CLAMP(application.patience, 0, NEVER / 2));
    meeting->init_deadline =
        MIN(meeting->init_deadline, now + CLAMP(application.timeout, 0, NEVER / 2));

    int code = seat(meeting, channel, &application);
    if (code)
        fail(meeting, code,
             code == LCAL_ERROR_MISMATCH ? GRACE_AFTER_DISPUTE : GRACE_AFTER_FAILURE);
    send_welcome(meeting, channel);
}

/* ---- Sharing ---- */

static int hear_share(struct meeting *meeting, int rank, const struct frame *frame)
{
    char **gathered = meeting->gathered;

    if (!meeting->shares)
        meeting->share = *frame;
    if (!meeting->formed || meeting->guests[rank]->has_shared || frame->bytes > MOST_SHARE_BYTES ||
        frame->bytes != meeting->share.bytes || frame->type != meeting->share.type)
        return error_set(LCAL_ERROR_BOOTSTRAP, "rank %d spoke out of turn during init", rank);
    if (!gathered[0] && !(gathered[0] = malloc((size_t)meeting->size * frame->bytes + 1)))
        return error_no_memory("the rendezvous");
    memcpy(gathered[0] + (size_t)rank * frame->bytes, frame->data, frame->bytes);
    meeting->guests[rank]->has_shared = true;
    if (++meeting->shares < meeting->size)
        return 0;

    free(gathered[1]); /* every rank has read it, or it would not have gone on */
    gathered[1] = gathered[0];
    gathered[0] = NULL;
    meeting->shares = 0;
    meeting->finished = frame->type == SAY_FINISH;
    send_to_all(meeting, gathered[1], (size_t)meeting->size * frame->bytes);
    return 0;
}

static void heard(void *owner, struct channel *channel, const struct frame *frame)
{
    struct meeting *meeting = owner;
    const struct failure *failure = frame->data;
    bool seated = channel->peer >= 0;
    int code = 0;

    if (frame->type == SAY_FAILURE && frame->bytes == sizeof(*failure) && failure->code < 0 &&
        (seated || !meeting->formed)) {
        meeting->arrivals += !seated;
        code = error_set(failure->code, "%.*s", ERROR_TEXT_BYTES - 1, failure->text);
    } else if (seated) {
        code = hear_share(meeting, channel->peer, frame);
    } else if (frame->type == SAY_JOIN) {
        hear_application(meeting, channel, frame);
    } else {
        channel_hang_up(channel);
    }
    if (code)
        fail(meeting, code, GRACE_AFTER_FAILURE);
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
    struct guest *guest = meeting->guests[channel->peer];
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
    for (int rank = 0; rank < meeting->size; rank++) {
        struct guest *guest = meeting->guests[rank];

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
    while (!meeting->finished) {
        bool late = clock_now() >= meeting->deadline;
        bool due = late || (meeting->size && meeting->arrivals >= meeting->size);

        if (meeting->failure.code && due)
            return meeting->failure.code;
        if (meeting->failure.code)
            dismiss_guests(meeting);
        if (meeting->formed && late)
            return blame_absent(meeting);
        if (!meeting->formed && due)
            TRY(close_the_doors(meeting));
        switchboard_serve(&meeting->board, meeting->deadline, NULL);
        if (meeting->board.exhausted)
            fail_exhausted(meeting);
    }
    return 0;
}

static void free_meeting(struct meeting *meeting)
{
    switchboard_close(&meeting->board, clock_now() + TIME_TO_DELIVER);
    for (int rank = 0; rank < meeting->size; rank++)
        free(meeting->guests[rank]);
    free(meeting->gathered[0]);
    free(meeting->gathered[1]);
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
    meeting->deadline = meeting->init_deadline = NEVER;
    meeting->welcome.rank = -1;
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
