/* Made-up jobs to write plans for. */
#ifndef TESTS_UNIT_COLLECTIVES_FIXTURES_H
#define TESTS_UNIT_COLLECTIVES_FIXTURES_H

#include <criterion/criterion.h>
#include <string.h>

#include "collectives/algorithms/algorithm.h"

enum { LARGEST_JOB = 64 };

struct job {
    struct place places[LARGEST_JOB]; /* by rank */
    struct layout layout;             /* the caller frees it */
};

/* Equal hosts with nothing known of their insides, and ranks in order. */
struct job job_even(int size, int hosts);

/* Uneven hosts, packages, NUMA nodes and caches, and ranks in any order. */
struct job job_uneven(int size, unsigned seed);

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
