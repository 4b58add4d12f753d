/* What the tests of symmetric memory share. */
#ifndef TESTS_INTEGRATION_ONE_SIDED_SYMMETRIC_H
#define TESTS_INTEGRATION_ONE_SIDED_SYMMETRIC_H

#include <criterion/criterion.h>

#include "base/arithmetic.h"
#include "lcal_shmem.h"
#include "support/job.h"

#define HEAP_BYTES (200 * MIB)

#define CHECK_REFUSED(call, words) CHECK_ERROR(call, LCAL_ERROR_PARA_CHECK_FAIL, words)

static inline void *allocate(LcalCommPtr comm, size_t bytes)
{
    void *block;

    CHECK_OK(LcalSymMalloc(comm, bytes, &block));
    return block;
}

static inline void leave_together(LcalCommPtr comm)
{
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

#endif
