/* The thread on which a stream runs its host functions. The first stream_launch starts it. */
#ifndef DEVICE_EMU_HOST_THREAD_H
#define DEVICE_EMU_HOST_THREAD_H

struct stream;

/* The stream whose host thread the caller is, or null. */
struct stream *host_thread_stream(void);

/* For a retired stream, whether or not it has one. */
void host_thread_stop(struct stream *stream);

#endif
