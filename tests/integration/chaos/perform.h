/* This module makes the library calls for one rank's part in a step. */
#ifndef TESTS_INTEGRATION_CHAOS_PERFORM_H
#define TESTS_INTEGRATION_CHAOS_PERFORM_H

#include "integration/chaos/run.h"

/* What a step's host function needs when it runs, by which time a buffer may have been replaced. */
struct task {
    const struct process *process;
    int index;
    uint8_t *buffer;
    int sender;
};

/* What a rank holds. */
struct process {
    const struct run *run;
    int rank;
    LcalCommPtr comms[MAX_COMMS];
    aclrtStream streams[STREAMS];
    aclrtEvent events[EVENTS];
    uint8_t *buffers[BUFFERS];
    enum memory_kind memory[BUFFERS];
    struct task tasks[MAX_STEPS];
};

/* Gives the first code that is not success. Wrong data ends the process. */
int perform_step(struct process *process, int index);

void perform_free(struct process *process, int buffer);

/* Ends the process if they differ. `what` is for the message. */
void perform_compare(const uint8_t *found, const uint8_t *expected, size_t bytes, const char *what);

#endif
