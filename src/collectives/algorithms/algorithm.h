/* The table of algorithms. To add one, write a file in algorithms/ and list it in algorithm.c. */
#ifndef COLLECTIVES_ALGORITHMS_ALGORITHM_H
#define COLLECTIVES_ALGORITHMS_ALGORITHM_H

#include "collectives/plan/builder.h"
#include "collectives/select/cost.h"

struct algorithm {
    const char *name;
    void (*write[COLLECTIVE_COUNT])(
        struct plan_builder *builder); /* null where it does not apply */

    /* Predicted seconds, when the larger buffer has n bytes. */
    double (*cost)(const struct machine *machine, enum collective collective, double n);

    bool rank_ordered; /* every result is one fold of all inputs, in rank order */
};

enum { ALGORITHM_COUNT = 8 };

extern const struct algorithm *const algorithms[ALGORITHM_COUNT];

/* Reads a name, in any letter case; "auto" gives null. The algorithm must apply to the collective,
 * unless that is COLLECTIVE_COUNT. */
int algorithm_parse(const char *name, enum collective collective,
                    const struct algorithm **algorithm);

#endif
