/* Steps that must succeed for a test to go on. */
#ifndef TESTS_UNIT_TOPOLOGY_FIXTURE_H
#define TESTS_UNIT_TOPOLOGY_FIXTURE_H

#include <criterion/criterion.h>
#include <string.h>

#include "base/error.h"
#include "topology/topology.h"

static inline struct topology *must_open(const char *setting)
{
    struct topology *topology;

    cr_assert_eq(topology_open(setting, &topology), LCAL_SUCCESS, "%s", error_text());
    return topology;
}

static inline struct place must_locate(struct topology *topology, int local_rank, int local_size)
{
    struct place place = {0};

    cr_assert_eq(topology_locate(topology, local_rank, local_size, &place), LCAL_SUCCESS, "%s",
                 error_text());
    return place;
}

static inline void expect_refusal(int code, const char *words)
{
    cr_expect_eq(code, LCAL_ERROR_PARA_CHECK_FAIL, "got %d instead of \"%s\"", code, words);
    cr_expect(strstr(error_text(), words), "\"%s\" lacks \"%s\"", error_text(), words);
}

#endif
