/* The progress thread finishes the streams' work when no thread of the program is driving it. */
#ifndef DEVICE_EMU_PROGRESS_THREAD_H
#define DEVICE_EMU_PROGRESS_THREAD_H

#include <stdatomic.h>

struct stream;

/* While this is 0 no stream has work, and the thread is parked. */
extern __attribute__((visibility("hidden"))) atomic_int progress_thread_watched_streams;

/* Each live stream holds the thread, which ends with the last. Not thread-safe. */
int progress_thread_hold(void);
void progress_thread_release(void);

/* In a forked child, which has no such thread. */
void progress_thread_forget(void);

/* For a stream with work that is not watched. */
void progress_thread_watch(struct stream *stream);

void progress_thread_wake(void);

#endif
