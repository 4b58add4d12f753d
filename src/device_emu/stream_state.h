/* This header shows the inside of a stream to the other files of this folder.
 *
 * Tasks are numbered from 1 as they are submitted; the number is the task's ticket. A stream's
 * memory is never freed, but reused by a later stream, which goes on counting. So any thread may
 * walk the list of streams, or keep a stream and a ticket, with no lock and no reference count. */
#ifndef DEVICE_EMU_STREAM_STATE_H
#define DEVICE_EMU_STREAM_STATE_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/wait.h"
#include "device_emu/stream.h"

/* The queue is a ring of slots, which takes in a new one when it is full. */
struct slot {
    struct slot *next;
    task_poll *poll;
    const struct task_type *type;
    uint32_t float_mode;
    alignas(max_align_t) char state[TASK_STATE_BYTES];
};

enum stream_role { STREAM_UNUSED, STREAM_CREATED, STREAM_DEFAULT };

struct stream {
    /* Read by whoever walks the list, and seldom written. */
    struct stream *next;
    struct stream *next_spare;
    _Atomic enum stream_role role;
    atomic_int device;
    atomic_bool watched; /* by the progress thread: while it has work, and for a while after */
    _Atomic pthread_t submitter;

    alignas(CACHE_LINE) _Atomic uint64_t submitted;
    _Atomic uint64_t finished;
    struct doorbell doorbell; /* rings when a task has finished, or may be able to */
    atomic_int synchronizers;
    atomic_bool wakes_progress_thread; /* at the next large task */
    atomic_bool taken;                 /* a thread is giving it a turn, and owns `head` */
    struct slot *head;                 /* the first task that has not finished */

    atomic_bool locked; /* for changes to this group; never held while a task is polled */
    struct slot *tail;  /* the slot to fill next */
    uint64_t slots;
    struct host_thread *host_thread;
    _Atomic uint64_t failed_ticket; /* the first task that failed or was skipped unreported, or 0 */
    uint64_t work_ticket;           /* of the last task that is no clean-up */
    char failure[ERROR_TEXT_BYTES];
    uint64_t told_ticket;          /* the program has been told of the failures up to here */
    uint64_t heir_ticket;          /* the latest task that took on the failure of an event, */
    struct stream_point inherited; /* which was recorded here */
    struct stream_point awaited;   /* by the head; the wait is over once that has been reached */

    /* The progress thread's notes. */
    alignas(CACHE_LINE) uint64_t seen_finished;
    int64_t seen_since;
    int64_t head_since; /* the same, whoever synchronises */
    bool seen_idle;
    bool seen_waiting;
    bool taken_over;

    struct slot first_slot;
};

/* Every stream there has been, newest first. */
extern struct stream *_Atomic stream_list;

/* Held only for moments. A mutex would be a fifth of the cost of a submission. */
static inline void stream_lock(struct stream *stream)
{
    /* Acquires the release in stream_unlock. */
    while (atomic_exchange_explicit(&stream->locked, true, memory_order_acquire)) {
        for (int tries = 0; stream->locked;)
            backoff_pause(&tries);
    }
}

static inline void stream_unlock(struct stream *stream)
{
    /* Released to the acquire in stream_lock. */
    atomic_store_explicit(&stream->locked, false, memory_order_release);
}

static inline bool stream_reached(struct stream *stream, uint64_t ticket)
{
    /* Acquires the release in finish_task. */
    return atomic_load_explicit(&stream->finished, memory_order_acquire) >= ticket;
}

static inline bool stream_has_work(struct stream *stream)
{
    return !stream_reached(stream, stream->submitted);
}

/* Copies out the message of a failure up to the ticket, if there is one. */
bool stream_read_failure(struct stream *stream, uint64_t ticket, bool forget,
                         char text[ERROR_TEXT_BYTES]);

/* The same as an error, for the program. */
int stream_report(struct stream *stream, uint64_t ticket, bool forget);

/* The program is being told of a failure up to the ticket, and so of any that it came from. */
void stream_note_told(struct stream *stream, uint64_t ticket);

/* Whether all its tasks do. */
bool stream_survives_exit(struct stream *stream);

/* Makes the stream STREAM_UNUSED and frees its extra slots, unless it has work. */
bool stream_retire(struct stream *stream);

#endif
