/* The thread on which a stream runs its host functions. The first stream_launch starts it. */
#ifndef DEVICE_EMU_HOST_THREAD_H
#define DEVICE_EMU_HOST_THREAD_H

#include <stdbool.h>

struct stream;

/* Whether the caller is that stream's host thread. */
bool host_thread_serves(const struct stream *stream);

/* For a retired stream, whether or not it has one. */
void host_thread_stop(struct stream *stream);

#endif
