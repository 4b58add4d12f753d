#include "inquiry.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/descriptor.h"
#include "control/status_socket.h"
#include "processes.h"

#define TIME_TO_ASK (3800 * MILLISECOND)
#define TIME_TO_REPLY (3500 * MILLISECOND) /* for a process that /proc does not show as stopped */
#define TIME_FOR_STOPPED (200 * MILLISECOND)
#define RESEND_INTERVAL (250 * MILLISECOND)
#define READ_INTERVAL (10 * MILLISECOND)
#define SURVEY_INTERVAL (1100 * MILLISECOND)
#define LULL (200 * MILLISECOND) /* until answers pause so long, a survey is still going on */

/* With one process. */
struct talk {
    const struct process *process;
    int socket;      /* -1 once the process has gone */
    uint64_t cursor; /* 0 until it has replied */
    pid_t pid;       /* likewise */
    bool is_mute;    /* it has been given up on, though it may still reply */
    bool has_more;
    bool is_source;
    int64_t sent_at; /* of the request that is open, or 0 */
    int64_t replied_at;
};

/* An offer that has been taken. */
struct source {
    struct source *next;
    uint64_t token;
    struct family *family;
    struct talk *talk;
    int rank;
    int64_t asked_at; /* 0 if a survey is to be requested */
};

struct inquiry {
    struct census *census;
    int64_t began;
    int count;
    struct talk *talks;
    struct source *sources;
};

/* ---- Replies ---- */

/* The first process to reply is the one to ask, since it has shown that it runs. */
static void take_offer(struct inquiry *inquiry, struct talk *talk, struct family *family,
                       const struct offer_record *offer)
{
    struct source *source = inquiry->sources;

    while (source && !(source->family == family && source->token == offer->token))
        source = source->next;
    if (source)
        return;
    source = census_allocate(1, sizeof(*source));
    *source = (struct source){inquiry->sources, offer->token, family, talk, offer->head.rank};
    inquiry->sources = source;
}

static void hear(struct inquiry *inquiry, struct talk *talk)
{
    static struct {
        struct status_header header;
        char records[BATCH_BYTES];
    } reply;
    pid_t pid;
    ssize_t got = status_datagram_receive(talk->socket, &reply, sizeof(reply),
                                          &(struct socket_address){0}, &pid);

    if (got < 0 && errno == EAGAIN)
        return;
    if (got < (ssize_t)sizeof(reply.header) || reply.header.protocol != STATUS_PROTOCOL) {
        if (got > 0)
            fprintf(stderr, "lccl-info: pid %d runs another version of LCCL; use its lccl-info\n",
                    pid);
        descriptor_close(&talk->socket);
        return;
    }

    size_t bytes = got - sizeof(reply.header);
    size_t offset = 0;
    talk->pid = pid;
    talk->cursor = MAX(talk->cursor, reply.header.cursor);
    talk->has_more = bytes;
    talk->sent_at = 0;
    talk->replied_at = clock_now();
    for (const struct record *record; (record = record_next(reply.records, bytes, &offset));) {
        struct family *family = census_add(inquiry->census, record);

        if (!family)
            continue;
        family->heard_at = talk->replied_at;
        if (record->kind == RECORD_OFFER) {
            family->ranks[record->rank].local_pid = pid;
            take_offer(inquiry, talk, family, (const struct offer_record *)record);
        }
    }
}

/* ---- Requests ---- */

static void request(struct inquiry *inquiry, struct talk *talk, int64_t now)
{
    struct status_request request = {{STATUS_PROTOCOL, talk->cursor}};
    int count = 0;

    for (struct source *source = inquiry->sources; source && count < MAX_REQUESTED_SURVEYS;
         source = source->next) {
        if (source->talk != talk || source->asked_at)
            continue;
        request.surveys[count++] = (struct requested_survey){source->family->token, source->rank};
        source->asked_at = now;
    }
    talk->sent_at = now;
    if (status_datagram_send(talk->socket, NULL, &request.header, request.surveys,
                             count * sizeof(*request.surveys)) < 0 &&
        errno != EAGAIN)
        descriptor_close(&talk->socket);
}

static void give_up_if_mute(struct inquiry *inquiry, struct talk *talk, int64_t now)
{
    struct census *census = inquiry->census;
    int64_t waited = now - inquiry->began;

    if (talk->cursor || talk->is_mute || waited < TIME_FOR_STOPPED ||
        (waited < TIME_TO_REPLY && !process_is_stopped(talk->process)))
        return;
    talk->is_mute = true;
    if (!process_add_stopped_ranks(talk->process, census))
        census->mute_pids[census->mute_count++] = talk->process->pid;
}

/* True if the inquiry cannot end without more from it. */
static bool advance_talk(struct inquiry *inquiry, struct talk *talk, int64_t now)
{
    bool is_due = talk->sent_at ? now - talk->sent_at >= RESEND_INTERVAL
                                : !talk->cursor || talk->has_more ||
                                      (talk->is_source && now - talk->replied_at >= READ_INTERVAL);

    if (talk->socket >= 0 && is_due)
        request(inquiry, talk, now);
    if (talk->socket < 0)
        return false;
    give_up_if_mute(inquiry, talk, now);
    return talk->cursor ? talk->has_more : !talk->is_mute;
}

static bool is_responsive(const struct talk *talk, int64_t now)
{
    return talk->socket >= 0 && !(talk->sent_at && now - talk->replied_at >= SURVEY_INTERVAL);
}

/* For a source whose process has ended or stopped since its offer. False if there is no other. */
static bool replace_source(struct inquiry *inquiry, struct source *source, int64_t now)
{
    const struct family *family = source->family;

    for (struct talk *talk = inquiry->talks; talk < inquiry->talks + inquiry->count; talk++) {
        for (int rank = 0; talk->pid && is_responsive(talk, now) && rank < family->size; rank++) {
            if (family->ranks[rank].local_pid == talk->pid) {
                source->talk = talk;
                source->rank = rank;
                return true;
            }
        }
    }
    return false;
}

/* True if the inquiry cannot end without more from it. */
static bool advance_source(struct inquiry *inquiry, struct source *source, int64_t now)
{
    if (census_is_settled(source->family) ||
        !(is_responsive(source->talk, now) || replace_source(inquiry, source, now)))
        return false;
    if (now - source->asked_at >= SURVEY_INTERVAL && now - source->family->heard_at >= LULL)
        source->asked_at = 0;
    source->talk->is_source = true;
    return true;
}

static void converse(struct inquiry *inquiry)
{
    struct pollfd *polls = census_allocate(inquiry->count, sizeof(*polls));

    for (int64_t now; (now = clock_now()) < inquiry->began + TIME_TO_ASK;) {
        bool goes_on = false;

        for (struct source *source = inquiry->sources; source; source = source->next)
            goes_on |= advance_source(inquiry, source, now);
        for (int i = 0; i < inquiry->count; i++) {
            goes_on |= advance_talk(inquiry, &inquiry->talks[i], now);
            polls[i] = (struct pollfd){inquiry->talks[i].socket, POLLIN};
        }
        inquiry->census->is_complete = !goes_on;
        if (!goes_on)
            break;
        poll(polls, inquiry->count, READ_INTERVAL / MILLISECOND);
        for (int i = 0; i < inquiry->count; i++)
            if (polls[i].revents)
                hear(inquiry, &inquiry->talks[i]);
    }
    free(polls);
}

/* ---- Life ---- */

/* A socket for each process, so that requests that lie unread at one cannot hold up the others. */
static int open_talks(struct inquiry *inquiry, const struct process *processes, int count)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    for (const struct process *process = processes; process < processes + count; process++) {
        struct talk talk = {process, status_datagram_socket()};

        if (talk.socket < 0)
            return error_system(LCAL_ERROR_INTERNAL, "cannot ask %d processes", count);
        if (connect(talk.socket, &process->address.any, process->address.length) == 0)
            inquiry->talks[inquiry->count++] = talk;
        else
            descriptor_close(&talk.socket);
    }
    return 0;
}

int inquiry_run(struct census *census)
{
    /* First, so that a rank that ends init meanwhile is not missed. */
    processes_add_joiners(census);

    struct inquiry inquiry = {census, clock_now()};
    struct process *processes = NULL;
    int count;
    int code = processes_find(&processes, &count);

    inquiry.talks = census_allocate(count, sizeof(*inquiry.talks));
    census->mute_pids = census_allocate(count, sizeof(*census->mute_pids));
    code = code ?: open_talks(&inquiry, processes, count);
    if (!code)
        converse(&inquiry);
    for (int i = 0; i < inquiry.count; i++)
        descriptor_close(&inquiry.talks[i].socket);
    for (struct source *source = inquiry.sources, *next; source; source = next) {
        next = source->next;
        free(source);
    }
    free(inquiry.talks);
    free(processes);
    return code;
}
