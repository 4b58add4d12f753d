#include "device_emu/event.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/handle.h"
#include "device_emu/stream_state.h"

struct record {
    atomic_int references; /* the event, tasks and calls in progress */
    struct stream *stream; /* null for the null stream */
    uint64_t ticket;

    /* Valid once the stream has reached the ticket. */
    int64_t time;
    bool failed;
    char failure[ERROR_TEXT_BYTES];
};

struct event {
    struct record *latest;
};

/* Held from finding an event until its record is counted. */
FORK_SAFE_MUTEX(lock)

static int refuse(void *handle)
{
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                     "the event %p is destroyed, or did not come from aclrtCreateEvent in this "
                     "process",
                     handle);
}

/* The record, which may be null, is the caller's to drop. */
static int take_latest(void *handle, struct record **record)
{
    pthread_mutex_lock(&lock);
    struct event *event = handle_find(HANDLE_EVENT, handle);
    *record = event ? event->latest : NULL;
    if (*record)
        (*record)->references++;
    pthread_mutex_unlock(&lock);
    return event ? 0 : refuse(handle);
}

static void drop(struct record *record)
{
    if (record && --record->references == 0)
        free(record);
}

static bool is_complete(const struct record *record)
{
    return !record || !record->stream || stream_reached(record->stream, record->ticket);
}

static int outcome(const struct record *record)
{
    return record && record->failed ? error_set(STREAM_ERROR_TASK, "%s", record->failure) : 0;
}

/* The outcome, for the program. */
static int report(const struct record *record)
{
    if (record && record->failed && record->stream)
        stream_note_told(record->stream, record->ticket);
    return outcome(record);
}

int event_create(void **handle)
{
    struct event *event = calloc(1, sizeof(*event));

    if (!event)
        return error_no_memory("an event");

    int code = handle_open(HANDLE_EVENT, event, handle);
    if (code)
        free(event);
    return code;
}

int event_destroy(void *handle)
{
    pthread_mutex_lock(&lock);
    struct event *event = handle_close(HANDLE_EVENT, handle);
    pthread_mutex_unlock(&lock);
    if (!event)
        return refuse(handle);
    drop(event->latest);
    free(event);
    return 0;
}

/* The state of both kinds of task. */
struct event_task {
    struct record *record;
    struct stream *stream; /* that it is queued on */
};

static void count_task(void *state)
{
    ((struct event_task *)state)->record->references++;
}

static bool survives_exit(const void *state)
{
    (void)state;
    return true;
}

static int submit(struct stream *stream, task_poll *poll, const struct task_type *type,
                  struct record *record, uint64_t *ticket)
{
    struct event_task state = {record, stream};

    return stream_append(stream, &(struct task){poll, count_task, &state, sizeof(state), 0, type},
                         ticket);
}

static int poll_record(void *state, bool check_deadline)
{
    struct record *record = ((struct event_task *)state)->record;

    (void)check_deadline;
    record->time = clock_now();
    record->failed = stream_read_failure(record->stream, UINT64_MAX, false, record->failure);
    drop(record);
    return PROGRESS_DONE;
}

/* A record behind a failure is still made, and carries it. */
static void skip_record(void *state, const char *cause)
{
    (void)cause;
    poll_record(state, false);
}

static const struct task_type record_type = {skip_record, survives_exit};

static void record_on_null_stream(struct record *record)
{
    record->failed = stream_follow_null() != 0;
    if (record->failed)
        snprintf(record->failure, sizeof(record->failure), "%s", error_text());
    record->time = clock_now();
}

/* Returns the record that the event does not keep. */
static struct record *replace_latest(void *handle, struct record *record)
{
    pthread_mutex_lock(&lock);
    struct event *event = handle_find(HANDLE_EVENT, handle);
    struct record *unwanted = event ? event->latest : record;
    if (event)
        event->latest = record;
    pthread_mutex_unlock(&lock);
    return unwanted;
}

int event_record(void *handle, struct stream *stream)
{
    int code = 0;

    if (!handle_find(HANDLE_EVENT, handle))
        return refuse(handle);

    struct record *record = malloc(sizeof(*record));
    if (!record)
        return error_no_memory("an event's record");
    atomic_init(&record->references, 1);
    record->stream = stream;
    if (stream)
        code = submit(stream, poll_record, &record_type, record, &record->ticket);
    else
        record_on_null_stream(record);
    drop(code ? record : replace_latest(handle, record));
    return code;
}

static int poll_hold(void *state, bool check_deadline)
{
    const struct event_task *task = state;
    struct record *record = task->record;

    if (check_deadline && record->stream)
        waiter_listen(&record->stream->doorbell);
    if (!is_complete(record)) {
        if (check_deadline)
            stream_note_awaited(task->stream,
                                (struct stream_point){record->stream, record->ticket});
        return PROGRESS_STUCK;
    }

    int code = outcome(record);
    if (code) {
        stream_lock(task->stream);
        task->stream->heir_ticket = stream_head(task->stream).ticket;
        task->stream->inherited = (struct stream_point){record->stream, record->ticket};
        stream_unlock(task->stream);
    }
    drop(record);
    return code;
}

static void skip_hold(void *state, const char *cause)
{
    (void)cause;
    drop(((struct event_task *)state)->record);
}

static const struct task_type hold_type = {skip_hold, survives_exit};

int event_hold_stream(void *handle, struct stream *stream)
{
    struct record *record;
    uint64_t ticket;

    if (!stream)
        return event_synchronize(handle);
    TRY(take_latest(handle, &record));

    int code = record ? submit(stream, poll_hold, &hold_type, record, &ticket) : 0;
    drop(record);
    return code;
}

int event_synchronize(void *handle)
{
    struct record *record;

    TRY(take_latest(handle, &record));

    int code = is_complete(record) ? 0 : stream_wait(record->stream, record->ticket, NEVER);
    if (!code)
        code = report(record);
    drop(record);
    return code;
}

int event_query(void *handle, bool *complete)
{
    struct record *record;

    TRY(take_latest(handle, &record));
    if (!is_complete(record))
        stream_advance_all();
    *complete = is_complete(record);

    int code = *complete ? report(record) : 0;
    drop(record);
    return code;
}

int event_time(void *handle, int64_t *time)
{
    struct record *record;

    TRY(take_latest(handle, &record));
    if (!record)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "the event %p has never been recorded",
                         handle);

    int code = is_complete(record)
                   ? report(record)
                   : error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                               "the event %p is not complete; synchronise it first", handle);
    if (!code)
        *time = record->time;
    drop(record);
    return code;
}
