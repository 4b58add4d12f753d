/* An algorithm writes the plans of some collectives, and predicts their cost. To add one, write a
 * file in this folder that defines NAME_algorithm, and add a line to ALGORITHMS below. */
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

/* Of two that are predicted to tie, the earlier is chosen. */
#define ALGORITHMS(X)                                                                              \
    X(oneshot)                                                                                     \
    X(mesh) X(ring) X(tree) X(doubling) X(circulant) X(hierarchical) X(leaders) X(pairwise)

#define DECLARE_ALGORITHM(name) extern const struct algorithm name##_algorithm;
#define NUMBER_ALGORITHM(name) INDEX_OF_##name,
ALGORITHMS(DECLARE_ALGORITHM)
enum { ALGORITHMS(NUMBER_ALGORITHM) ALGORITHM_COUNT };

extern const struct algorithm *const algorithms[ALGORITHM_COUNT];

/* Reads a name, in any letter case; "auto" gives null. The algorithm must apply to the collective,
 * unless that is COLLECTIVE_COUNT. */
int algorithm_parse(const char *name, enum collective collective,
                    const struct algorithm **algorithm);

#endif
