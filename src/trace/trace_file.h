/* This module adds events to a file in the Chrome trace format, which ranks and jobs may share. */
#ifndef TRACE_TRACE_FILE_H
#define TRACE_TRACE_FILE_H

#include <stdio.h>

#include "collectives/call.h"

enum { TRACE_TRACKS = 64, TRACE_NAME_BYTES = 64, NO_PEER = -1 };

/* What a viewer says of an event. The pointers are to constants that need no escaping. */
struct trace_label {
    const char *title;
    int peer; /* follows the title as " rank 3", unless it is NO_PEER */
    bool has_call;
    struct trace_figure {
        const char *key; /* null if unused */
        uint64_t value;
    } figures[2]; /* a call has at least one */
    struct call call;
    char name[TRACE_NAME_BYTES]; /* the program's own, in any bytes; or empty */
};

/* The events of one track must nest. */
struct trace_event {
    int64_t began;
    int64_t ended;
    int track;
    bool failed;
    struct trace_label label;
};

/* One rank's turn at the file, which is locked meanwhile. */
struct trace_file {
    FILE *stream;
    int64_t shift; /* from the monotonic clock to the file's time */
    int process;
    int rank;
    uint64_t named_tracks; /* a bit for each */
};

/* Makes the file if there is none, and refuses one that is not our trace. */
int trace_file_open(struct trace_file *file, const char *path);

/* Comes before a rank's events. A communicator shows as a process, and each track as a thread. */
void trace_file_introduce(struct trace_file *file, uint64_t token, int rank, int size);
void trace_file_add(struct trace_file *file, const struct trace_event *event);

int trace_file_close(struct trace_file *file, const char *path);

#endif
