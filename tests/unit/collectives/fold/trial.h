/* One fold of seeded operands between guard pages, checked against the reference. */
#ifndef TESTS_UNIT_COLLECTIVES_FOLD_TRIAL_H
#define TESTS_UNIT_COLLECTIVES_FOLD_TRIAL_H

#include <stdbool.h>

#include "support/reference.h"

enum placement {
    AFTER_GUARD,  /* each buffer starts where a guard page ends */
    BEFORE_GUARD, /* each buffer ends where a guard page starts */
    SCATTERED,    /* each has its own alignment */
    PLACEMENTS
};

struct trial {
    const char *set; /* for messages */
    fold_kernel *kernel;
    struct operation operation;
    size_t count;
    int source_count, target_count, streamed, divisor;
    enum placement placement;
    bool streams_half;
    bool in_place;    /* the first target is one of the sources */
    bool every_value; /* the first source counts up through the bit patterns */
};

/* Seeded, and the same in each run of a test. */
unsigned trial_random(unsigned limit);

/* Fails the test on a wrong element, a changed source, or a byte written outside a target. */
void trial_run(struct trial trial);

#endif
