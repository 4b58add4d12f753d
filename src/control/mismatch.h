/* This module words the error for a value that all ranks should share but do not. */
#ifndef CONTROL_MISMATCH_H
#define CONTROL_MISMATCH_H

#include "base/text.h"
#include "control/member.h"

/* One thing that ranks should agree on, as each of them has it. */
struct mismatch_query {
    int size;
    const struct member *members;
    const void *context;
    const char *verb; /* such as "passed" */

    /* Returns false if the rank's answer is unknown. Answers that differ have different keys. */
    bool (*answer)(const void *context, int rank, uint64_t *key, struct text *words);
};

/* If some ranks differ, sets the error's message to "rank 3 (host b, pid 812) passed count 4096,
 * but ranks 0-2 passed count 2048" and returns true. The fewer are named first. */
bool mismatch_describe(const struct mismatch_query *query);

#endif
