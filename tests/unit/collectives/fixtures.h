/* Made-up jobs to write plans for. */
#ifndef TESTS_UNIT_COLLECTIVES_FIXTURES_H
#define TESTS_UNIT_COLLECTIVES_FIXTURES_H

#include <criterion/criterion.h>
#include <string.h>

#include "collectives/algorithms/algorithm.h"
#include "transport/transport.h"

/* Sweeps take every size up to the first. */
enum { LARGEST_JOB = 64, MAX_PLACES = 2 * MAX_LOCAL_RANKS };

struct job {
    struct place places[MAX_PLACES]; /* by rank */
    struct layout layout;            /* the caller frees it */
};

/* Equal hosts with nothing known of their insides, and ranks in order. */
struct job job_even(int size, int hosts);

/* Uneven hosts, packages, NUMA nodes and caches, and ranks in any order. */
struct job job_uneven(int size, unsigned seed);

/* One host, as this value of LCCL_TOPO describes it, with ranks on its cores in order. */
struct job job_on_machine(const char *setting, int size);

/* Some made-up machines, and the real ones in the folder that LCCL_TEST_TOPOLOGIES names, if any.
 */
void for_each_machine(void (*use)(const char *setting, int cores));

const struct algorithm *algorithm_named(const char *name);

/* One for each virtual rank; free them with walk_free_plans. */
struct plan *plans_of(const char *algorithm, struct plan_key key);

#define assert_ok(call) cr_assert_eq(call, LCAL_SUCCESS, "%s", error_text())

#define expect_failure(call, code, words)                                                          \
    do {                                                                                           \
        cr_expect_eq(call, code, "no failure with \"%s\"", words);                                 \
        cr_expect(strstr(error_text(), words), "\"%s\" lacks \"%s\"", error_text(), words);        \
    } while (0)

#endif
