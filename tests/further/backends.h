/* One body as three tests, one for each backend. */
#ifndef TESTS_FURTHER_BACKENDS_H
#define TESTS_FURTHER_BACKENDS_H

#include <criterion/criterion.h>

#include "harness/job.h"

#define ON_BACKEND(suite, body, suffix, kind, ...)                                                 \
    Test(suite, body##_on_##suffix, .timeout = 120)                                                \
    {                                                                                              \
        cr_assert(job_run(body, (struct job){.backend = (kind), __VA_ARGS__}));                    \
    }

/* The further arguments are fields of struct job. */
#define ON_EVERY_BACKEND(suite, body, ...)                                                         \
    ON_BACKEND(suite, body, window, JOB_WINDOW, __VA_ARGS__)                                       \
    ON_BACKEND(suite, body, fabric, JOB_FABRIC, __VA_ARGS__)                                       \
    ON_BACKEND(suite, body, mixed, JOB_MIXED, __VA_ARGS__)

#endif
