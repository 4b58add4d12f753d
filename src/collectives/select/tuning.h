/* A tuning file lists the algorithms that were measured to be best, for one shape of job.
 *
 *     lccl-tuning 1
 *     shape ranks=8 hosts=1 groups=1 backend=window
 *     allreduce 0  oneshot    # from this many bytes, up to the collective's next rule
 *     allreduce 4K mesh
 */
#ifndef COLLECTIVES_SELECT_TUNING_H
#define COLLECTIVES_SELECT_TUNING_H

#include <stdio.h>

#include "collectives/algorithms/algorithm.h"

enum { MAX_TUNING_RULES = 64, SHAPE_BYTES = 96 };

struct tuning {
    char shape[SHAPE_BYTES]; /* empty if there is no file */
    struct tuning_rules {
        int count;
        struct tuning_rule {
            uint64_t from_bytes;
            const struct algorithm *algorithm; /* null leaves it to the cost model */
        } at[MAX_TUNING_RULES];                /* by size */
    } rules[COLLECTIVE_COUNT];
};

/* An empty path gives an empty tuning. */
int tuning_load(const char *path, struct tuning *tuning);
int tuning_read(FILE *file, const char *path, struct tuning *tuning);

/* Null if no rule applies. */
const struct algorithm *tuning_find(const struct tuning *tuning, enum collective collective,
                                    uint64_t bytes);

/* Equal for files that say the same; 0 for none. */
uint64_t tuning_fingerprint(const struct tuning *tuning);

#endif
