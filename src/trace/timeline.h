/* The timeline records a rank's latest calls and waits for LCCL_TRACE_FILE, on the thread that
 * runs each call. A track is one line in the viewer. Collectives run one at a time, so they
 * share track 0; any other call takes a free track for as long as it runs. */
#ifndef TRACE_TIMELINE_H
#define TRACE_TIMELINE_H

#include "base/wait.h"
#include "trace/trace_file.h"

struct timeline;

/* A call under way. Its maker sets `call.label`, at any time before the end. */
struct recording {
    struct timeline *timeline;
    struct trace_event call;
    int64_t stuck_since; /* 0 while it moves */
    int64_t stuck_until;
    int awaited;
};

/* Gives null if the file's name is empty. It may hold %h and %p. */
int timeline_open(const char *file, struct timeline **timeline);
void timeline_close(struct timeline *timeline); /* also takes null */

/* Adds this rank's tracks to the file. Warns if it cannot. */
void timeline_write(struct timeline *timeline, uint64_t token, int rank, int size);

/* For collectives. `name` may be null. */
struct recording *timeline_begin_call(struct timeline *timeline, uint64_t number,
                                      const struct call *call, const char *name);

/* For other calls. Null if all tracks are taken. */
struct recording *recording_begin(struct timeline *timeline, const struct trace_label *label);

/* Takes what a turn of the call returned, and ends the recording if the call has ended. `awaited`
 * counts only if it was stuck, and may be NO_PEER. */
void recording_note_turn(struct recording *recording, int status, int awaited);

/* Records a part of the call, with no length. */
void recording_mark(struct recording *recording, const struct trace_label *label);

/* `code` is the call's. */
static inline void recording_end(struct recording *recording, int code)
{
    recording_note_turn(recording, code, NO_PEER);
}

#endif
