/* This module runs a program in sequence, without the library, to say what its ranks must see. */
#ifndef TESTS_INTEGRATION_CHAOS_MODEL_H
#define TESTS_INTEGRATION_CHAOS_MODEL_H

#include "integration/chaos/program.h"

/* By step. */
struct model {
    uint8_t *expected[MAX_STEPS]; /* what a STEP_VERIFY must find, if it runs */
    unsigned doomed[MAX_STEPS];   /* a bit for each rank whose call must fail, for a mismatch */
};

void model_run(struct model *model, const struct program *program);
void model_free(struct model *model);

#endif
