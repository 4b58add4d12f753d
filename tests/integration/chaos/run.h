/* This module runs a program as a job, injects its fault, and holds the library to its promise:
 * what is reported as success equals the model and stays so, nothing fails without a cause, and
 * every rank ends. */
#ifndef TESTS_INTEGRATION_CHAOS_RUN_H
#define TESTS_INTEGRATION_CHAOS_RUN_H

#include <stdatomic.h>

#include "integration/chaos/model.h"

enum { POLL_MICROSECONDS = 500 };

/* How far a rank came. */
struct outcome {
    const char *activity;
    int step;
    int steps_taken[STEP_KINDS];
    atomic_int verified;
    bool shrank;

    /* The first failure that it was told of. */
    int code, failed_step;
    char message[512];
};

struct run {
    const struct program *program;
    const struct model *model;
    struct outcome *outcomes; /* by rank, in shared memory */
};

/* Whether the promise held. If not, the reason is on standard error. */
bool run_program(const struct run *run);

#endif
