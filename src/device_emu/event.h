/* An event marks a point in a stream. Each call means the record that was the latest when the call
 * was made, so an event may be recorded again or destroyed while something waits for it. An event
 * that was never recorded is complete.
 *
 * A record carries the failure that its stream had yet to report. Whoever synchronises with it,
 * finds it complete or makes a stream wait for it gets that failure, as STREAM_ERROR_TASK. */
#ifndef DEVICE_EMU_EVENT_H
#define DEVICE_EMU_EVENT_H

#include "device_emu/stream.h"

int event_create(void **handle);
int event_destroy(void *handle);

/* These two take the null stream too, and have then finished when they return. */
int event_record(void *handle, struct stream *stream);
int event_hold_stream(void *handle, struct stream *stream);

int event_synchronize(void *handle);
int event_query(void *handle, bool *complete);

/* When its stream reached it; an error if that is yet to happen. */
int event_time(void *handle, int64_t *time);

#endif
