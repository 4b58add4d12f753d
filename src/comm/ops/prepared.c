#include "comm/ops/prepared.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/handle.h"
#include "comm/ops/one_sided.h"

#define MISUSE(prepared, ...)                                                                      \
    (error_format(__VA_ARGS__),                                                                    \
     error_set(LCAL_ERROR_PARA_CHECK_FAIL, "operation '%s': %s", (prepared)->name, error_text()))

struct repeat {
    struct collective_op op;
    struct prepared *prepared;
};

_Static_assert(sizeof(struct repeat) <= TASK_STATE_BYTES, "a stream can hold a repeat");

/* ---- Running ---- */

/* A failure is the handle's to report, not the stream's. */
static int progress_once(void *state, bool check_deadline)
{
    struct repeat *repeat = state;
    struct prepared *prepared = repeat->prepared;
    int status = collective_op_poll(&repeat->op, check_deadline);
    uint64_t finished = atomic_load_explicit(&prepared->finished, memory_order_relaxed);

    if (status < 0 && !prepared->failure_code) {
        snprintf(prepared->failure, sizeof(prepared->failure), "operation '%s', repeat %d: %.400s",
                 prepared->name, (int)(finished % prepared->repeats), error_text());
        prepared->failure_code = status;
    }
    if (status == PROGRESS_DONE) /* releases the output to prepared_query */
        atomic_store_explicit(&prepared->finished, finished + 1, memory_order_release);
    return MAX(status, PROGRESS_DONE);
}

/* Only a put can have failed before it, and the communicator with that. */
static void skip(void *state, const char *cause)
{
    op_refuse(state, cause);
    progress_once(state, false);
}

static const struct task_type repeat_type = {skip, op_survives_exit};

static int failure_of(const struct prepared *prepared)
{
    if (!prepared->failure_code)
        return 0;
    prepared->queue->driver->has_reported = true;
    return error_set(prepared->failure_code, "%s", prepared->failure);
}

static char *block_of(const struct prepared *prepared, enum buffer buffer, int peer, int repeat)
{
    return prepared->buffers[buffer] +
           prepared->block_layouts[buffer].starts[peer] * prepared->element +
           repeat * prepared->repeat_bytes[buffer];
}

struct access prepared_put(const struct prepared *prepared, int peer, int repeat)
{
    size_t bytes = prepared->block_layouts[INPUT].counts[peer] * prepared->element;

    if (!bytes)
        return (struct access){.peer = peer};
    return (struct access){block_of(prepared, INPUT, peer, repeat),
                           block_of(prepared, OUTPUT, peer, repeat) - prepared->list->window, bytes,
                           peer};
}

static int queue_puts(const struct prepared *prepared, int repeat)
{
    struct collective_queue *queue = prepared->queue;

    for (int step = 1; step <= queue->size; step++) {
        struct access put = prepared_put(prepared, (queue->rank + step) % queue->size, repeat);

        if (put.bytes)
            TRY(one_sided_access(queue->driver, &put, prepared->stream));
    }
    return 0;
}

int prepared_commit(struct prepared *prepared)
{
    uint64_t committed = atomic_load_explicit(&prepared->committed, memory_order_relaxed);
    int index = (int)(committed % prepared->repeats);
    struct repeat repeat = {
        .op = {.queue = prepared->queue,
               prepared->call,
               prepared->buffers[INPUT] + index * prepared->repeat_bytes[INPUT],
               prepared->buffers[OUTPUT] + index * prepared->repeat_bytes[OUTPUT],
               prepared->is_spaced ? prepared->block_layouts : NULL,
               &prepared->compiled,
               prepared->name},
        .prepared = prepared};

    TRY(failure_of(prepared));
    if (index == 0 && prepared->seen_finished == committed)
        atomic_store_explicit(&prepared->waited, committed, memory_order_relaxed);
    if (index == 0 && prepared->waited < committed)
        return MISUSE(prepared, "all %d repeats are committed; wait for them before the next run",
                      prepared->repeats);
    if (prepared->puts_first)
        TRY(queue_puts(prepared, index));
    TRY(op_open(&repeat.op.op, &collective_op_type, prepared->queue->driver, prepared->stream));

    int code = stream_append(
        prepared->stream,
        &(struct task){progress_once, collective_op_take_number, &repeat, sizeof(repeat),
                       call_bytes(&prepared->call, prepared->queue->size), &repeat_type},
        &prepared->tickets[index]);
    if (code) {
        op_close(&repeat.op.op);
        return code;
    }
    /* Releases the ticket to prepared_wait. */
    atomic_store_explicit(&prepared->committed, committed + 1, memory_order_release);
    return 0;
}

static __attribute__((cold)) struct recording *trace_wait(const struct prepared *prepared,
                                                          uint64_t waited)
{
    struct trace_label label = {"Wait", NO_PEER,
                                .figures = {{"repeat", waited % prepared->repeats}}};

    snprintf(label.name, sizeof(label.name), "%s", prepared->name);
    return recording_begin(prepared->queue->timeline, &label);
}

int prepared_wait(struct prepared *prepared)
{
    uint64_t committed = prepared->committed;
    uint64_t waited = prepared->waited;

    if (waited == committed)
        return MISUSE(prepared, "no committed repeat is left to wait for; commit first");
    if (prepared->finished > waited) {
        atomic_store_explicit(&prepared->waited, waited + 1, memory_order_relaxed);
        return 0;
    }
    /* Another thread may abort and destroy the communicator, and must then wait for this one. */
    struct op wait;
    TRY(op_open(&wait, NULL, prepared->queue->driver, NULL));
    struct recording *recording = prepared->queue->timeline ? trace_wait(prepared, waited) : NULL;
    int code = stream_wait(prepared->stream, prepared->tickets[waited % prepared->repeats], NEVER);
    if (!code)
        atomic_store_explicit(&prepared->waited, waited + 1, memory_order_relaxed);
    if (!code && prepared->finished <= waited)
        code = failure_of(prepared);
    if (recording)
        recording_end(recording, code);
    op_close(&wait);
    return code;
}

int prepared_query(struct prepared *prepared, int *finished)
{
    uint64_t committed = prepared->committed;
    uint64_t earlier_runs = committed ? (committed - 1) / prepared->repeats * prepared->repeats : 0;

    stream_turn(prepared->stream, true);
    prepared->seen_finished = prepared->finished;
    *finished = (int)MIN(prepared->seen_finished - earlier_runs, (uint64_t)prepared->repeats);
    return failure_of(prepared);
}

/* ---- Life ---- */

static void free_prepared(struct prepared *prepared)
{
    compiled_call_free(&prepared->compiled);
    free(prepared->tickets);
    free(prepared->arrays);
    free(prepared);
}

static int enlist(struct prepared *prepared)
{
    struct prepared_list *list = prepared->list;

    if (!prepared->tickets || !prepared->arrays)
        return error_no_memory("a prepared operation");
    block_layouts_copy_arrays(prepared->block_layouts, list->queue->size, prepared->arrays);
    if (!list->stream)
        TRY(stream_create(&list->stream));
    TRY(stream_find(list->stream, &prepared->stream));
    TRY(handle_open(HANDLE_OPERATION, prepared, &prepared->handle));
    prepared->next = list->first;
    list->first = prepared;
    return 0;
}

int prepared_create(const struct prepared *pattern, void **handle)
{
    struct prepared_list *list = pattern->list;
    struct prepared *prepared = malloc(sizeof(*prepared));

    if (!prepared)
        return error_no_memory("a prepared operation");
    *prepared = *pattern;
    prepared->tickets = calloc(pattern->repeats, sizeof(uint64_t));
    prepared->arrays = calloc(BLOCK_LAYOUT_ARRAYS * (size_t)list->queue->size, sizeof(int64_t));
    pthread_mutex_lock(&list->lock);
    int code = enlist(prepared);
    pthread_mutex_unlock(&list->lock);
    if (code)
        free_prepared(prepared);
    else
        *handle = prepared->handle;
    return code;
}

int prepared_finish(struct prepared *prepared)
{
    uint64_t committed = prepared->committed;

    if (!committed)
        return 0;
    return stream_wait(prepared->stream, prepared->tickets[(committed - 1) % prepared->repeats],
                       NEVER);
}

void prepared_release(struct prepared *prepared)
{
    struct prepared_list *list = prepared->list;
    struct prepared **place = &list->first;

    pthread_mutex_lock(&list->lock);
    while (*place != prepared)
        place = &(*place)->next;
    *place = prepared->next;
    pthread_mutex_unlock(&list->lock);
    free_prepared(prepared);
}

void prepared_release_all(struct prepared_list *list)
{
    if (list->stream)
        stream_destroy(list->stream);
    pthread_mutex_lock(&list->lock);
    for (struct prepared *next; list->first; list->first = next) {
        next = list->first->next;
        handle_close(HANDLE_OPERATION, list->first->handle);
        free_prepared(list->first);
    }
    pthread_mutex_unlock(&list->lock);
}

void prepared_log_all(struct prepared_list *list, enum log_level level)
{
    char text[CALL_TEXT_BYTES];

    pthread_mutex_lock(&list->lock);
    for (const struct prepared *one = list->first; one; one = one->next)
        log_line(level,
                 "rank %d: operation '%s' (%s, %d repeats): %" PRIu64 " committed, %" PRIu64
                 " finished",
                 list->queue->rank, one->name, call_describe(&one->call, text), one->repeats,
                 (uint64_t)one->committed, (uint64_t)one->finished);
    pthread_mutex_unlock(&list->lock);
}
