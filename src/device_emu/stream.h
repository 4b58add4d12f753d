/* A stream is a queue of opaque tasks that any thread may advance. Each task runs in the
 * floating-point mode of the thread that submitted it.
 *
 * Once a task has failed, those behind it would work on bad data. So they are skipped, until a
 * synchronisation has told the program of the failure. */
#ifndef DEVICE_EMU_STREAM_H
#define DEVICE_EMU_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/wait.h"

enum { TASK_STATE_BYTES = 144 };

/* One turn of a task: bounded work, no waiting. Returns an enum progress, or an error code with its
 * message set, which also ends the task. `check_deadline` says that the caller is on a slow path,
 * so the task should look at its deadline, and listen to the doorbell that it needs (wait.h). One
 * thread at a time polls a task, but not always the same. */
typedef int task_poll(void *state, bool check_deadline);

/* Ends a task that has never been polled, because of the failure with this message. */
typedef void task_skip(void *state, const char *cause);

/* What is seldom asked of a kind of task. Either may be null. */
struct task_type {
    task_skip *skip;
    /* Whether it may still run once main has returned and the exit handlers have run. */
    bool (*survives_exit)(const void *state);

    /* The library queues it at any time, so it must not make a reported failure last longer. */
    bool is_cleanup;
};

struct task {
    task_poll *poll;
    /* If not null: called once the task has its place, before any poll, and in queue order. Nothing
     * can fail after it, so here a task may take its place in another sequence too. */
    void (*admit)(void *state);
    const void *state; /* copied into the queue */
    size_t state_bytes;
    size_t work_bytes; /* a small task is polled at once; a large one wakes the progress thread */
    const struct task_type *type; /* may be null */
};

struct stream;

/* A task, by its place in a stream. It stays valid after the stream is destroyed. */
struct stream_point {
    struct stream *stream; /* may be null */
    uint64_t ticket;
};

/* The first task that has not finished, or the next to be submitted. */
struct stream_point stream_head(struct stream *stream);

/* For a task that failed or was skipped: whether a call has returned that to the program. */
bool stream_has_told(struct stream_point task);

/* The stream behind a handle that is not null; an error if it is not live. */
int stream_find(void *handle, struct stream **stream);

/* A device's default stream, made on first use. Only communicators from LcalCommInitAll queue work
 * there. Synchronising the null stream waits for default streams (stream_synchronize_null says
 * which), and the other runtime calls on the null stream come after their work. */
int stream_default(int device, struct stream **stream);

/* Never waits. Allocates only when the queue is longer than it has ever been. */
int stream_submit(struct stream *stream, const struct task *task);

/* stream_submit, which also gives the ticket. */
int stream_append(struct stream *stream, const struct task *task, uint64_t *ticket);

/* Polls tasks until one is not done, unless another thread is at it. True if anything moved. */
bool stream_turn(struct stream *stream, bool check_deadline);

/* Works until the ticket's task has finished, whether or not it failed. */
int stream_wait(struct stream *stream, uint64_t ticket, int64_t deadline);

/* Gives a turn, with `check_deadline`, to every stream that has work and is free. The slow path
 * of any wait calls this, since what it waits for may be queued. True if anything moved. Costs one
 * load if no stream has had work lately. It listens to nothing: each stream has a thread that does.
 */
bool stream_advance_all(void);

/* Runs a task to its end on this thread, as the null stream does. */
static inline int stream_run_here(task_poll *poll, void *state)
{
    struct waiter waiter = {0};
    bool check_deadline = false;
    int status;

    while ((status = poll(state, check_deadline)) > PROGRESS_DONE) {
        check_deadline = status == PROGRESS_STUCK && waiter_pause(&waiter);
        if (status == PROGRESS_MOVED || (check_deadline && stream_advance_all()))
            waiter_reset(&waiter);
    }
    waiter_reset(&waiter);
    return status;
}

/* A stream on the thread's device. */
int stream_create(void **handle);

/* Finishes the work first. Returns a failure that nobody has been told of, but destroys anyway. */
int stream_destroy(void *handle);

/* Finishes what has been submitted so far. Returns the first failure among it, once. */
int stream_synchronize(struct stream *stream, int64_t deadline);

/* Synchronises the default stream of the device that this thread has set, and those that it was the
 * last to submit to; for a thread with neither, all of them. The others are left out because, with
 * a thread for each device, they may already hold a collective that this thread has yet to join. */
int stream_synchronize_null(int64_t deadline);

/* Comes before any other call on the null stream: waits for the thread's default streams. It
 * returns a failure there, and leaves it for the next synchronisation too. */
int stream_follow_null(void);

/* Synchronises the null stream and the streams created on a device. */
int stream_synchronize_device(int device);

/* Whether the pointer is null, or to memory that exit leaves alone: the device's, or static. */
bool memory_survives_exit(const void *pointer);

/* At exit: finishes the work on all streams, if all of it survives that. Any task may feed another,
 * so otherwise it waits for none. */
void stream_finish_at_exit(void);

/* Never waits, and takes null. Once complete, it returns a failure as stream_follow_null does. */
int stream_query(struct stream *stream, bool *complete);

/* The function may block, and may call the library. */
int stream_launch(struct stream *stream, void (*function)(void *), void *argument);

/* Says what the stream's head waits for, so that a cycle of waits can be found. */
void stream_note_awaited(struct stream *stream, struct stream_point awaited);

/* Whether the caller is a host function that must return before the stream can reach the ticket. */
bool stream_waits_for_caller(struct stream *stream, uint64_t ticket);

/* What the waits above return besides LCAL codes. A task's own code would pass for the wait's. */
enum {
    STREAM_ERROR_TASK = -100,     /* queued work failed; the message is the task's */
    STREAM_ERROR_DEADLINE = -101, /* the caller's deadline passed, and the work goes on */
};

#endif
