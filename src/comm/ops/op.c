#include "comm/ops/op.h"

#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "device_emu/host_thread.h"
#include "transport/shm/segment.h"

enum { TITLE_BYTES = 128 };

static const char skip_words[] = "after a failure on its stream: ";

struct lost_work {
    struct stream_point task;
    struct lost_work *next;
};

/* ---- The list ---- */

void op_driver_open(struct op_driver *driver)
{
    driver->latest = driver->first.next = &driver->first;
    pthread_mutex_init(&driver->growing, NULL);
}

void op_driver_close(struct op_driver *driver)
{
    for (struct op_entry *entry = driver->first.next, *next; entry && entry != &driver->first;
         entry = next) {
        next = entry->next;
        free(entry->watchdog);
        free(entry);
    }
    free(driver->first.watchdog);
    for (struct lost_work *work = driver->lost_work, *next; work; work = next) {
        next = work->next;
        free(work);
    }
}

static struct op_entry *add_entry(struct op_entry *before, enum op_stage stage)
{
    struct op_entry *entry = malloc(sizeof(*entry));

    if (entry) {
        *entry = (struct op_entry){stage, .next = before->next};
        before->next = entry;
    }
    return entry;
}

/* Operations mostly end in order, so the next entry is the likeliest to be free. Trying two lets
 * the search pass one that is held for long. */
struct op_entry *op_take_another_entry(struct op_driver *driver, enum op_stage stage)
{
    struct op_entry *taken = NULL;

    pthread_mutex_lock(&driver->growing);
    struct op_entry *entry = driver->latest;
    for (int tries = 0; tries < 2 && !taken; tries++) {
        entry = entry->next;
        ASSUME(entry);
        if (atomic_compare_exchange_strong(&entry->stage, &(enum op_stage){OP_FREE}, stage))
            taken = entry;
    }
    if (taken || (taken = add_entry(entry, stage)))
        driver->latest = taken;
    pthread_mutex_unlock(&driver->growing);
    return taken;
}

/* Null once the walk has come round. */
static struct op_entry *next_entry(const struct op_entry *entry, const struct op_entry *start)
{
    struct op_entry *next = entry->next;

    return next == start ? NULL : next;
}

struct op_entry *op_driver_find(struct op_driver *driver, enum op_stage least)
{
    struct op_entry *latest = driver->latest; /* which tends to end last */
    struct op_entry *entry = latest;

    while (entry && entry->stage < least)
        entry = next_entry(entry, latest);
    return entry;
}

/* The head of the entry's stream, which is the operation or lies before it; or nothing, unless it
 * is queued there. So the entry is read again after the head. */
static struct stream_point locate(const struct op_entry *entry)
{
    struct stream *stream = entry->stream;
    struct stream_point head = stream ? stream_head(stream) : (struct stream_point){0};

    return entry->stage != OP_FREE && entry->stream == stream ? head : (struct stream_point){0};
}

bool op_driver_has_queued_work(struct op_driver *driver)
{
    struct op_entry *entry = &driver->first;

    while (entry && !locate(entry).stream)
        entry = next_entry(entry, &driver->first);
    return entry;
}

bool op_driver_waits_for_caller(struct op_driver *driver)
{
    struct op_entry *first = host_thread_stream() ? &driver->first : NULL;

    for (struct op_entry *entry = first; entry; entry = next_entry(entry, first)) {
        struct stream_point head = locate(entry);

        if (stream_waits_for_caller(head.stream, head.ticket))
            return true;
    }
    return false;
}

struct stream_point op_driver_locate(struct op_driver *driver, uint64_t number)
{
    for (struct op_entry *entry = &driver->first; entry;
         entry = next_entry(entry, &driver->first)) {
        struct stream_point head = locate(entry);

        if (head.stream && entry->number == number)
            return head;
    }
    return (struct stream_point){0};
}

/* Says what a stream waits for; or, if that is null, the caller. A wait for a stream is refused by
 * stream_wait if it closes a cycle. The caller's own has a place in the order of calls by now, so
 * it fails the communicator. */
static void note_obstacle(struct op_driver *driver, struct stream *stream,
                          struct stream_point obstacle)
{
    if (stream || host_thread_stream())
        stream_note_awaited(stream ?: host_thread_stream(), obstacle);
    if (!stream && stream_waits_for_caller(obstacle.stream, obstacle.ticket))
        op_driver_raise(driver, error_set(LCAL_ERROR_ABORTED,
                                          "a host function made a call that must wait for one "
                                          "which is queued behind the function"));
}

/* An operation ends by a deadline of its own, or once the communicator has failed. After a failure,
 * one that is still queued will touch nothing of the program's, and may be held up for long. */
void op_driver_await(struct op_driver *driver)
{
    struct op_entry *entry = NULL;
    struct waiter waiter = {0};

    for (;;) {
        enum op_stage least = control_failed(driver->control) ? OP_RUNNING : OP_QUEUED;

        if ((!entry || entry->stage < least) && !(entry = op_driver_find(driver, least)))
            break;

        struct stream_point head = locate(entry);
        note_obstacle(driver, NULL, head);
        if (stream_advance_all() || (head.stream && stream_turn(head.stream, true)))
            waiter_reset(&waiter);
        else if (entry->stage >= least)
            waiter_pause(&waiter);
    }
    waiter_reset(&waiter);
    note_obstacle(driver, NULL, (struct stream_point){0});
}

/* ---- Failures ---- */

static int fault_as_error(const struct op_driver *driver, const char *title)
{
    const struct fault *fault = control_fault(driver->control);

    return fault->names_call || !title ? error_set(fault->code, "%s", fault->text)
                                       : error_set(fault->code, "%s: %s", title, fault->text);
}

int op_driver_report(struct op_driver *driver, const char *title)
{
    if (!control_failed(driver->control))
        return 0;
    driver->has_reported = true;
    return fault_as_error(driver, title);
}

/* For the stream's head. Without memory for the note, destroy may tell the program again. */
static void note_lost_work(struct op_driver *driver, struct stream *stream)
{
    struct lost_work *work = driver->lost_work;

    driver->has_lost_work = true;
    while (work && work->task.stream != stream)
        work = work->next;
    if (work || !(work = malloc(sizeof(*work))))
        return;
    pthread_mutex_lock(&driver->growing);
    *work = (struct lost_work){stream_head(stream), driver->lost_work};
    driver->lost_work = work;
    pthread_mutex_unlock(&driver->growing);
}

bool op_driver_has_told(const struct op_driver *driver)
{
    const struct lost_work *work = driver->lost_work;

    while (work && !stream_has_told(work->task))
        work = work->next;
    return work || driver->has_reported;
}

/* In this order, since an operation that fails makes its note before it leaves the list. */
bool op_driver_has_lost_work(struct op_driver *driver)
{
    return control_failed(driver->control) &&
           (op_driver_find(driver, OP_QUEUED) || driver->has_lost_work);
}

void op_driver_raise(struct op_driver *driver, int code)
{
    error_format("%s failed: %s", control_own_name(driver->control).text, error_text());
    control_raise(driver->control, code, false);
}

void op_driver_abort(struct op_driver *driver, const char *reason)
{
    error_format("%s %s", control_own_name(driver->control).text, reason);
    driver->has_reported = true; /* first, since the fault releases a destroy that waits */
    control_raise(driver->control, LCAL_ERROR_ABORTED, false);
    op_driver_await(driver);
}

static const char *title_of(const struct op *op, char buffer[TITLE_BYTES])
{
    struct text title = text_over(buffer, TITLE_BYTES);

    op->type->describe(op, &title);
    return buffer;
}

void op_refuse(struct op *op, const char *cause)
{
    const char *echo = strstr(cause, skip_words); /* the cause was itself skipped */
    char title[TITLE_BYTES];

    if (control_failed(op->driver->control))
        return;
    error_format("%s skipped %s %s%s", control_own_name(op->driver->control).text,
                 title_of(op, title), skip_words, echo ? echo + strlen(skip_words) : cause);
    control_raise(op->driver->control, LCAL_ERROR_ABORTED, true);
}

static void skip(void *op, const char *cause)
{
    op_refuse(op, cause);
    op_poll(op, false);
}

bool op_memory_survives_exit(const struct op *op, const void *pointer)
{
    const struct transport *transport = op->driver->transport;
    uintptr_t window = (uintptr_t)transport_window(transport, transport->rank);

    return (uintptr_t)pointer - window < transport->segment->shape.window_bytes ||
           memory_survives_exit(pointer);
}

bool op_survives_exit(const void *state)
{
    const struct op *op = state;

    return !op->type->survives_exit || op->type->survives_exit(op);
}

const struct task_type op_task_type = {skip, op_survives_exit};

/* ---- Turns ---- */

static bool begin_watching(struct op *op)
{
    if (!op->entry->watchdog)
        op->entry->watchdog = calloc(1, sizeof(struct watchdog));
    op->is_watched = op->entry->watchdog != NULL;
    if (!op->is_watched)
        op_driver_raise(op->driver, error_no_memory("a wait"));
    return op->is_watched;
}

static void set_obstacle(struct op *op, struct stream_point obstacle)
{
    if (obstacle.stream || op->is_held)
        note_obstacle(op->driver, op->entry->stream, obstacle);
    op->is_held = obstacle.stream != NULL;
}

/* `code` is the turn's error, or 0 if the operation is merely stuck. */
static void investigate(struct op *op, int code)
{
    const struct op_driver *driver = op->driver;
    int64_t timeout = op->timeout ?: driver->options->timeout;
    char title[TITLE_BYTES];

    if (!begin_watching(op) || (!code && !watchdog_is_due(op->entry->watchdog, timeout)))
        return;
    if (!code && op->type->obstacle)
        set_obstacle(op, op->type->obstacle(op));

    struct watched watched = {.control = driver->control,
                              .transport = driver->transport,
                              .timeout = timeout,
                              .peer = op->type->awaited(op),
                              .title = title_of(op, title),
                              .number = op->has_started ? op->entry->number : 0};
    if (code)
        watchdog_explain(op->entry->watchdog, &watched, code);
    else if (watched.peer == OP_AWAITS_ANOTHER)
        watchdog_note_progress(op->entry->watchdog, driver->control);
    else
        watchdog_check(op->entry->watchdog, &watched);
}

/* Only a wait that has come to the watchdog is timed, so a call that is on time reads no clock. */
static void note_delay(const struct op *op)
{
    int64_t since = op->entry->watchdog->stalled_since;

    if (since && op->has_started && op->entry->number)
        flight_recorder_add_delay(op->driver->flight_recorder, op->entry->number,
                                  clock_now() - since);
}

static int fail(struct op *op)
{
    char title[TITLE_BYTES];

    if (op->type->cancel)
        op->type->cancel(op);
    if (op->entry->stream)
        note_lost_work(op->driver, op->entry->stream);
    else
        op->driver->has_reported = true;
    return fault_as_error(op->driver, title_of(op, title));
}

/* A stream's turns may be taken by any thread, where the program does not expect its callback. */
static void call_back(const struct op *op)
{
    const struct op_driver *driver = op->driver;

    if (!driver->wait_callback || op->entry->stream)
        return;
    driver->wait_callback(driver->wait_context);
    waiter_stay_awake();
}

int op_conclude_turn(struct op *op, int status, bool check_deadline)
{
    struct control *control = op->driver->control;
    bool is_stuck = status < 0 || status >= PROGRESS_STUCK;

    if (is_stuck && (check_deadline || status != PROGRESS_STUCK) && !control_failed(control))
        investigate(op, MIN(status, 0));

    int outcome = !is_stuck ? status : control_failed(control) ? fail(op) : PROGRESS_STUCK;
    if (op->is_watched && outcome != PROGRESS_STUCK) {
        note_delay(op);
        watchdog_note_progress(op->entry->watchdog, control);
        set_obstacle(op, (struct stream_point){0});
    }
    if (op->recording)
        recording_note_turn(op->recording, outcome,
                            outcome == PROGRESS_STUCK ? MAX(op->type->awaited(op), NO_PEER) : 0);
    if (outcome == PROGRESS_STUCK && check_deadline)
        call_back(op);
    if (outcome > PROGRESS_DONE)
        return status == OP_BUSY ? PROGRESS_MOVED : outcome;
    if (op->type->end)
        op->type->end(op, outcome);
    op_close(op);
    return outcome;
}

int op_poll(void *op, bool check_deadline)
{
    return op_progress(op, ((struct op *)op)->type, check_deadline);
}
