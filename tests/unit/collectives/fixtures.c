#include "fixtures.h"

#include <stdlib.h>

#include "collectives/verify/walk.h"

struct job job_even(int size, int hosts)
{
    struct job job;

    for (int rank = 0; rank < size; rank++)
        job.places[rank] = (struct place){rank * hosts / size, {-1, -1, -1}, -1};
    assert_ok(layout_build(job.places, size, &job.layout));
    return job;
}

struct job job_uneven(int size, unsigned seed)
{
    unsigned state = seed * LARGEST_JOB + size;
    int hosts = 1 + rand_r(&state) % 7;
    int branches[PLACE_DEPTH];
    struct job job;

    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        branches[depth] = 1 + rand_r(&state) % 3;
    for (int rank = 0; rank < size; rank++) {
        job.places[rank] = (struct place){.host = rand_r(&state) % hosts, .numa_node = -1};
        for (int depth = 0; depth < PLACE_DEPTH; depth++)
            job.places[rank].domains[depth] = rand_r(&state) % branches[depth];
    }
    assert_ok(layout_build(job.places, size, &job.layout));
    return job;
}

const struct algorithm *algorithm_named(const char *name)
{
    const struct algorithm *algorithm;

    assert_ok(algorithm_parse(name, COLLECTIVE_COUNT, &algorithm));
    return algorithm;
}

struct plan *plans_of(const char *algorithm, struct plan_key key)
{
    struct plan *plans;

    assert_ok(walk_build_plans(algorithm_named(algorithm), &key, &plans));
    return plans;
}
