/* Submitting to a stream, and driving it. */
#include "device_emu/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "device_emu/host_thread.h"
#include "device_emu/progress_thread.h"
#include "device_emu/stream_state.h"

#define TIME_FOR_ANOTHERS_TURN (100 * MICROSECOND)

enum { SMALL_TASK_BYTES = 64 * KIB, TASKS_IN_A_TURN = 32, MOVES_BETWEEN_DEADLINE_CHECKS = 1024 };

static bool take(struct stream *stream)
{
    /* Acquires the release in give_back. */
    return !atomic_load_explicit(&stream->taken, memory_order_relaxed) &&
           !atomic_exchange_explicit(&stream->taken, true, memory_order_acquire);
}

static void give_back(struct stream *stream)
{
    /* Released to the acquire in take. */
    atomic_store_explicit(&stream->taken, false, memory_order_release);
}

__attribute__((cold)) static void keep_failure(struct stream *stream, uint64_t ticket)
{
    stream_lock(stream);
    snprintf(stream->failure, ERROR_TEXT_BYTES, "%s", error_text());
    stream->failed_ticket = ticket;
    stream_unlock(stream);
}

static void finish_task(struct stream *stream, int code)
{
    uint64_t ticket = atomic_load_explicit(&stream->finished, memory_order_relaxed) + 1;

    if (code)
        keep_failure(stream, ticket);
    stream->head = stream->head->next;
    /* Releases the task's results, and its slot, to the acquire in stream_reached. */
    atomic_store_explicit(&stream->finished, ticket, memory_order_release);
    doorbell_ring(&stream->doorbell);
}

__attribute__((cold)) static int skip_head(struct stream *stream)
{
    if (stream->head->type && stream->head->type->skip)
        stream->head->type->skip(stream->head->state, stream->failure);
    return PROGRESS_DONE;
}

__attribute__((cold)) static int poll_in_other_mode(struct slot *slot, bool check_deadline)
{
    uint32_t own_mode = float_mode_get();

    float_mode_set(slot->float_mode);
    int result = slot->poll(slot->state, check_deadline);
    float_mode_set(own_mode);
    return result;
}

/* For the thread that has taken a stream with work. A task that failed counts as done. */
static inline enum progress poll_head(struct stream *stream, bool check_deadline)
{
    struct slot *head = stream->head;
    int result = stream->failed_ticket                  ? skip_head(stream)
                 : head->float_mode != float_mode_get() ? poll_in_other_mode(head, check_deadline)
                                                        : head->poll(head->state, check_deadline);

    if (result > PROGRESS_DONE)
        return result;
    finish_task(stream, result);
    return PROGRESS_DONE;
}

struct stream_point stream_head(struct stream *stream)
{
    return (struct stream_point){stream, stream->finished + 1};
}

bool stream_turn(struct stream *stream, bool check_deadline)
{
    bool moved = false;

    if (check_deadline)
        waiter_listen(&stream->doorbell);
    if (!take(stream)) {
        waiter_look_within(TIME_FOR_ANOTHERS_TURN);
        return false;
    }
    for (int tasks = 0; tasks < TASKS_IN_A_TURN && stream_has_work(stream); tasks++) {
        enum progress progress = poll_head(stream, check_deadline);

        moved |= progress != PROGRESS_STUCK;
        if (progress != PROGRESS_DONE)
            break;
    }
    give_back(stream);
    return moved;
}

/* The new slot goes after the tail, whose link nobody follows before the tail is submitted. */
static int add_slot(struct stream *stream)
{
    struct slot *slot = malloc(sizeof(*slot));

    if (!slot)
        return error_no_memory("a stream's queue");
    slot->next = stream->tail->next;
    stream->tail->next = slot;
    stream->slots++;
    return 0;
}

static int enqueue(struct stream *stream, const struct task *task, uint64_t *ticket)
{
    struct slot *slot = stream->tail;
    pthread_t self = pthread_self();

    if (stream->role == STREAM_UNUSED)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "another thread has destroyed the stream");
    *ticket = stream->submitted + 1;
    /* One slot stays empty, to be the next tail. */
    if (*ticket - stream->finished == stream->slots)
        TRY(add_slot(stream));
    slot->poll = task->poll;
    slot->type = task->type;
    if (!task->type || !task->type->is_cleanup)
        stream->work_ticket = *ticket;
    slot->float_mode = float_mode_get();
    if (task->state_bytes)
        memcpy(slot->state, task->state, task->state_bytes);
    if (task->admit)
        task->admit(slot->state);
    stream->tail = slot->next;
    if (!pthread_equal(stream->submitter, self))
        stream->submitter = self;
    /* Releases the slot to the load in stream_has_work. */
    atomic_store_explicit(&stream->submitted, *ticket, memory_order_release);
    return 0;
}

int stream_append(struct stream *stream, const struct task *task, uint64_t *ticket)
{
    bool small = task->work_bytes <= SMALL_TASK_BYTES;

    if (task->state_bytes > TASK_STATE_BYTES)
        return error_set(LCAL_ERROR_INTERNAL, "a task has %zu bytes of state, and %d fit",
                         task->state_bytes, TASK_STATE_BYTES);
    stream_lock(stream);
    int code = enqueue(stream, task, ticket);
    stream_unlock(stream);
    TRY(code);

    if (small && stream_reached(stream, *ticket - 1) && take(stream)) {
        bool done = stream_reached(stream, *ticket) || poll_head(stream, false) == PROGRESS_DONE;

        give_back(stream);
        if (done)
            return 0;
    }
    if (!stream->watched)
        progress_thread_watch(stream);
    /* The progress thread asks again whenever it had to step in, so a program that always drives
     * its own large tasks pays for one wake-up, not one each. */
    if (!small && stream->wakes_progress_thread) {
        stream->wakes_progress_thread = false;
        progress_thread_wake();
    }
    return 0;
}

int stream_submit(struct stream *stream, const struct task *task)
{
    uint64_t ticket;

    return stream_append(stream, task, &ticket);
}

bool stream_advance_all(void)
{
    bool moved = false;

    if (!progress_thread_watched_streams)
        return false;

    bool was_listening = waiter_set_listening(false);
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (stream->watched && stream_has_work(stream))
            moved |= stream_turn(stream, true);
    }
    waiter_set_listening(was_listening);
    return moved;
}

/* A thread that drives several ranks need not spin first. Other threads' streams are left for the
 * slow path, because even a look at their counters slows them. */
static bool advance_own_streams(const struct stream *except)
{
    bool moved = false;

    if (progress_thread_watched_streams < 2)
        return false;
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (stream != except && stream->watched &&
            pthread_equal(stream->submitter, pthread_self()) && stream_has_work(stream))
            moved |= stream_turn(stream, false);
    }
    return moved;
}

static int drive(struct stream *stream, uint64_t ticket, int64_t deadline, struct waiter *waiter)
{
    unsigned moves = 0;

    for (bool slow = false;;) {
        bool moved = stream_turn(stream, slow);

        if (stream_reached(stream, ticket))
            return 0;
        if (slow && stream_waits_for_caller(stream, ticket))
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "a host function cannot wait for its own stream, or for one that "
                             "waits for the function to return");
        if (deadline != NEVER && clock_now() >= deadline)
            return error_set(STREAM_ERROR_DEADLINE,
                             "the wait timed out, with %" PRIu64
                             " of the stream's tasks unfinished",
                             stream->submitted - stream->finished);
        if (!moved)
            moved = slow ? stream_advance_all() : advance_own_streams(stream);
        if (moved)
            waiter_reset(waiter);
        else if (slow && deadline != NEVER)
            waiter_look_within(deadline - clock_now());
        /* Other streams that keep moving must not put off this one's look at its deadline. */
        slow = moved ? ++moves % MOVES_BETWEEN_DEADLINE_CHECKS == 0 : waiter_pause(waiter);
    }
}

/* A caller that waits in slices, as Python does, takes up its waiter again, and so spins once. */
static int drive_until(struct stream *stream, uint64_t ticket, int64_t deadline)
{
    static _Thread_local struct {
        struct stream_point head;
        struct waiter waiter;
    } last;
    struct stream_point head = stream_head(stream);
    bool resumes = last.head.stream == stream && last.head.ticket == head.ticket;
    struct waiter waiter = resumes ? last.waiter : (struct waiter){0};
    int code = drive(stream, ticket, deadline, &waiter);

    if (code != STREAM_ERROR_DEADLINE) {
        waiter_reset(&waiter);
        return code;
    }
    last.head = stream_head(stream);
    last.waiter = waiter;
    waiter_set_listening(false);
    return code;
}

void stream_note_awaited(struct stream *stream, struct stream_point awaited)
{
    stream_lock(stream);
    stream->awaited = awaited;
    stream_unlock(stream);
}

static int drive_for_host_function(struct stream *stream, uint64_t ticket)
{
    stream_note_awaited(host_thread_stream(), (struct stream_point){stream, ticket});
    int code = drive_until(stream, ticket, NEVER);
    stream_note_awaited(host_thread_stream(), (struct stream_point){0});
    return code;
}

bool stream_waits_for_caller(struct stream *stream, uint64_t ticket)
{
    const struct stream *own = host_thread_stream();
    struct stream_point point = {stream, ticket};

    /* With more hops than there are streams, it is in a cycle that the caller is not in. */
    for (struct stream *hop = stream_list; own && point.stream && hop; hop = hop->next) {
        stream_lock(point.stream);
        struct stream_point next = point.stream->awaited;
        stream_unlock(point.stream);
        if (stream_reached(point.stream, point.ticket))
            return false;
        if (point.stream == own)
            return true;
        point = next;
    }
    return false;
}

int stream_wait(struct stream *stream, uint64_t ticket, int64_t deadline)
{
    if (stream_reached(stream, ticket))
        return 0;
    stream->synchronizers++;
    int code = host_thread_stream() && deadline == NEVER ? drive_for_host_function(stream, ticket)
                                                         : drive_until(stream, ticket, deadline);
    stream->synchronizers--;
    if (!stream->watched && stream_has_work(stream))
        progress_thread_watch(stream);
    return code;
}

bool stream_read_failure(struct stream *stream, uint64_t ticket, bool forget,
                         char text[ERROR_TEXT_BYTES])
{
    if (!stream->failed_ticket)
        return false;
    stream_lock(stream);
    bool failed = stream->failed_ticket && stream->failed_ticket <= ticket;
    if (failed)
        memcpy(text, stream->failure, ERROR_TEXT_BYTES);
    if (failed && forget) /* what was submitted during the wait is behind the failure too */
        stream->failed_ticket = stream->work_ticket > ticket ? ticket + 1 : 0;
    stream_unlock(stream);
    return failed;
}

void stream_note_told(struct stream *stream, uint64_t ticket)
{
    for (struct stream_point told = {stream, ticket}; (stream = told.stream);) {
        stream_lock(stream);
        bool is_news =
            stream->told_ticket < stream->heir_ticket && stream->heir_ticket <= told.ticket;
        stream->told_ticket = MAX(stream->told_ticket, told.ticket);
        told = is_news ? stream->inherited : (struct stream_point){0};
        stream_unlock(stream);
    }
}

bool stream_has_told(struct stream_point task)
{
    stream_lock(task.stream);
    bool has_told = task.stream->told_ticket >= task.ticket;
    stream_unlock(task.stream);
    return has_told;
}

int stream_report(struct stream *stream, uint64_t ticket, bool forget)
{
    char text[ERROR_TEXT_BYTES];

    if (!stream_read_failure(stream, ticket, forget, text))
        return 0;
    stream_note_told(stream, ticket);
    return error_set(STREAM_ERROR_TASK, "%s", text);
}

int stream_synchronize(struct stream *stream, int64_t deadline)
{
    uint64_t ticket = stream->submitted;

    TRY(stream_wait(stream, ticket, deadline));
    return stream->failed_ticket ? stream_report(stream, ticket, true) : 0;
}

/* The turn that it waits for may never end, if exit was called from a signal handler within it. */
bool stream_survives_exit(struct stream *stream)
{
    int64_t deadline = clock_now() + SECOND;
    bool survives = true;

    stream->synchronizers++; /* which keeps the progress thread off it */
    for (int tries = 0; survives && !take(stream); backoff_pause(&tries))
        survives = clock_now() < deadline;
    stream->synchronizers--;
    if (!survives)
        return false;

    const struct slot *slot = stream->head;
    for (uint64_t left = stream->submitted - stream->finished; survives && left; left--) {
        survives =
            slot->type && slot->type->survives_exit && slot->type->survives_exit(slot->state);
        slot = slot->next;
    }
    give_back(stream);
    return survives;
}

bool stream_retire(struct stream *stream)
{
    stream_lock(stream);
    bool idle = !stream_has_work(stream);
    if (idle) {
        struct slot *first = &stream->first_slot;

        while (first->next != first) {
            struct slot *slot = first->next;

            first->next = slot->next;
            free(slot);
        }
        stream->head = stream->tail = first;
        stream->slots = 1;
        stream->role = STREAM_UNUSED;
    }
    stream_unlock(stream);
    return idle;
}
