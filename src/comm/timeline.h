/* A rank's latest collective calls and waits, for LCCL_TRACE_FILE in the Chrome trace format. The
 * thread that runs a call is the one that records it. */
#ifndef COMM_TIMELINE_H
#define COMM_TIMELINE_H

#include "base/wait.h"
#include "collectives/call.h"

struct timeline;

/* Gives null if the file's name is empty. It may hold %h and %p. */
int timeline_open(const char *file, struct timeline **timeline);
void timeline_close(struct timeline *timeline); /* also takes null */

void timeline_begin_call(struct timeline *timeline, uint64_t number, const struct call *call);

/* After each turn of the call. `awaited` counts only if it was stuck. */
void timeline_note_turn(struct timeline *timeline, enum progress progress, int awaited);

/* Adds this rank's track to the file, which other ranks may share. Warns if it cannot. */
void timeline_write(const struct timeline *timeline, uint64_t token, int rank, int size);

#endif
