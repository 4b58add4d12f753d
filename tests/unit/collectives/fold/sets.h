/* The instruction sets under test. */
#ifndef TESTS_UNIT_COLLECTIVES_FOLD_SETS_H
#define TESTS_UNIT_COLLECTIVES_FOLD_SETS_H

#include "collectives/fold/instruction_set.h"

/* The best set that this CPU can run. */
static inline const struct fold_set *first_set(void)
{
    return fold_set_choose(fold_cpu_features());
}

extern const struct fold_set wide_set;

/* The next best; after the portable one the wide one, and then null. */
static inline const struct fold_set *next_set(const struct fold_set *set)
{
    if (!set->needs)
        return set == &wide_set ? NULL : &wide_set;

    unsigned newest = 1;
    while (newest * 2 <= set->needs)
        newest *= 2;
    return fold_set_choose(set->needs & ~newest);
}

#endif
