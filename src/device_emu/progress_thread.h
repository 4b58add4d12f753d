/* The background thread that finishes work which nobody is driving. */
#ifndef DEVICE_EMU_PROGRESS_THREAD_H
#define DEVICE_EMU_PROGRESS_THREAD_H

#include <stdatomic.h>

struct stream;

/* While this is 0 no stream has work, and the thread is parked. */
extern __attribute__((visibility("hidden"))) atomic_int adopter_watched_streams;

/* Each live stream holds the thread, which ends with the last. Not thread-safe. */
int adopter_hold(void);
void adopter_release(void);

/* In a forked child, which has no such thread. */
void adopter_forget(void);

/* For a stream with work that is not watched. */
void adopter_watch(struct stream *stream);

void adopter_wake(void);

#endif
