/* This module gives a stream a thread for its host functions, at the first stream_launch. */
#ifndef DEVICE_EMU_HOST_THREAD_H
#define DEVICE_EMU_HOST_THREAD_H

struct stream;

/* The stream whose host thread the caller is, or null. */
struct stream *host_thread_stream(void);

/* For a retired stream, whether or not it has one. */
void host_thread_stop(struct stream *stream);

#endif
