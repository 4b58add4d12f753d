/* A stream is a queue of opaque tasks that any thread may advance. */
#ifndef DEVICE_EMU_STREAM_H
#define DEVICE_EMU_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TASK_STATE_BYTES = 128 };

/* One turn of a task: bounded work, no waiting. Returns an enum progress, or an error code with its
 * message set, which also ends the task. `review` says that the caller is on a slow path, so the
 * task should look at its deadline. One thread at a time polls a task, but not always the same. */
typedef int task_poll(void *state, bool review);

struct task {
    task_poll *poll;
    /* If not null: called once the task has its place, before any poll, and in queue order. Nothing
     * can fail after it, so here a task may take its place in another sequence too. */
    void (*admit)(void *state);
    const void *state; /* copied into the queue */
    size_t state_bytes;
    size_t work_bytes; /* small tasks get their first turn at once; large ones wake the adopter */
};

struct stream;

/* The stream behind a handle that is not null; an error if it is not live. */
int stream_find(void *handle, struct stream **stream);

/* A device's default stream, made on first use. Only communicators from LcalCommInitAll queue work
 * there. Synchronising the null stream waits for the default streams of all devices, and the other
 * runtime calls on the null stream come after their work. */
int stream_default(int device, struct stream **stream);

/* Never waits. Allocates only when the queue is longer than it has ever been. */
int stream_submit(struct stream *stream, const struct task *task);

/* Gives a turn, with review, to every stream that has work and no other thread on it. The slow path
 * of any wait calls this, since what it waits for may be queued. True if anything moved. Costs one
 * load if no stream has work. */
bool stream_advance_all(void);

#endif
