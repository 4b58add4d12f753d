/* This module describes a whole program for several ranks, with the fault that it is to suffer.
 *
 * A program is one list of steps, of which each rank takes its own in order. A step waits only for
 * earlier ones, so the program cannot deadlock, and it means what the list means when run in
 * sequence.
 *
 *     steps:  0 ......... fault.step ......... recovery ......... step_count
 *             until one reports a failure      the survivors, if they shrink
 */
#ifndef TESTS_INTEGRATION_CHAOS_PROGRAM_H
#define TESTS_INTEGRATION_CHAOS_PROGRAM_H

#include <stdio.h>

#include "support/job.h"

enum {
    MAX_RANKS = 6,
    MAX_COMMS = 8,
    MAX_ROOT_COMMS = 2,
    MAX_STEPS = 2048,
    BUFFERS = 4, /* of each rank, as are the next two */
    STREAMS = 4,
    EVENTS = 2,
    NULL_STREAM = 0,
    WORLD = 0,
    NONE = -1
};

enum step_kind {
    /* Steps of one rank. */
    STEP_FILL,     /* a host function writes the target */
    STEP_VERIFY,   /* a host function compares the source with the model */
    STEP_SLEEP,    /* a host function holds up its stream */
    STEP_COPY,     /* from the source to the target */
    STEP_ALLOCATE, /* frees the target, which queued work may still use, and allocates it anew */
    STEP_WAIT_EVENT,
    STEP_SYNC_EVENT,
    STEP_SYNC_STREAM,

    /* Steps of a communicator. The collectives come last. */
    STEP_SPLIT,
    STEP_DESTROY,
    STEP_SEND_RECV,
    STEP_ALLREDUCE,
    STEP_REDUCE,
    STEP_REDUCE_SCATTER,
    STEP_BROADCAST,
    STEP_ALLGATHER,
    STEP_GATHER,
    STEP_SCATTER,
    STEP_ALLTOALL,
    STEP_BARRIER,
    STEP_KINDS
};

enum memory_kind { MEMORY_MALLOC, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_KINDS };

/* What the ranks of a step agree on. */
struct operation {
    enum step_kind kind;
    HcclDataType type;
    HcclReduceOp op;
    int64_t count; /* of a block; the blocks of an uneven call are this far apart */
    size_t offset; /* bytes into each buffer */
    int root;
    bool uneven;
    uint64_t seed; /* of a fill's values, or of uneven counts */
};

/* What each rank chooses for itself. */
struct part {
    int stream;
    int source, target; /* buffers; a collective is in place if they are the same */
    int to, from;       /* peers in the communicator, or NONE */
    bool any_peer, grouped;
    int child, key; /* a split's new communicator, or NONE */
};

struct step {
    struct operation operation;
    int comm;       /* or NONE */
    unsigned ranks; /* a bit for each that takes part */
    struct part parts[MAX_RANKS];
    int tag;
    int event, event_stream; /* which event is recorded, and where */
    int unit;                /* a fill in floating point writes small multiples of this */
    int microseconds;
    enum memory_kind memory;
};

struct group {
    int size;
    int ranks[MAX_RANKS]; /* in the job */
};

enum fault_kind {
    FAULT_NONE,
    FAULT_SHORT_STOP, /* shorter than the timeout, so that nothing may fail */
    FAULT_LONG_STOP,  /* until the others have given up and ended their work */
    FAULT_KILL,
    FAULT_ABORT, /* of the step's communicator, from another thread */
    FAULT_EXIT,
    FAULT_DESTROY,
    FAULT_MISMATCH,
    FAULT_KINDS
};

/* What sets off a signal: time, or the victim's touching a byte of the step's buffers.
 * The byte must be in device memory, or else time does. */
enum trigger { TRIGGER_TIMER, TRIGGER_SOURCE, TRIGGER_TARGET };

struct fault {
    enum fault_kind kind;
    int victim; /* or NONE */
    int step;
    enum trigger trigger;
    size_t byte;
    int delay, duration;        /* microseconds: from the step to the fault, and of a short stop */
    struct operation operation; /* what the victim calls instead, in a mismatch */
};

struct program {
    uint64_t seed;
    int size;
    enum job_backend backend;
    int hosts[MAX_RANKS];
    size_t buffer_bytes;

    /* The first communicators are made by init and have every rank. */
    int root_comm_count, comm_count;
    const char *algorithms[MAX_ROOT_COMMS];
    struct group groups[MAX_COMMS];

    struct fault fault;
    bool aborts;     /* whether a rank that learns of a failure aborts before it destroys */
    int shrunk_comm; /* or NONE */

    int recovery, step_count;
    struct step steps[MAX_STEPS];
};

extern const char *const step_names[STEP_KINDS];
extern const char *const fault_names[FAULT_KINDS];

/* The same seed always gives the same program. */
void program_draw(struct program *program, uint64_t seed);

void program_print(const struct program *program, FILE *file);

/* The operation of a step as this rank calls it. */
const struct operation *program_operation(const struct program *program, int index, int rank);

/* The rank's number in the group, or NONE. */
int group_find(const struct group *group, int rank);

bool step_includes(const struct step *step, int rank);
bool operation_reduces(const struct operation *operation);
bool operation_has_root(const struct operation *operation);

/* How many blocks the larger buffer has, and how many bytes. */
int operation_blocks(const struct operation *operation, const struct group *group);
size_t operation_bytes(const struct operation *operation, const struct group *group);

/* How many elements one member of a collective gives to another. */
int64_t operation_count(const struct operation *operation, int from, int to);

/* Where a member's input and output begin in their buffers, in bytes. */
size_t operation_input(const struct operation *operation, const struct part *part, int member);
size_t operation_output(const struct operation *operation, const struct part *part, int member);

/* Whether the input has a block for each member, and whether the output has one from each. */
bool operation_scatters(const struct operation *operation);
bool operation_gathers(const struct operation *operation);

#endif
