#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/job.h"

TestSuite(barrier, .timeout = 120);

static void nobody_leaves_before_the_last_arrives(const struct rank *self)
{
    atomic_int *arrivals = self->scratch;
    int rounds = 0;
    const char *name;
    char setting[64];

    for (int index = 0; (name = LcalGetAlgorithmName("barrier", index)); index++) {
        snprintf(setting, sizeof(setting), "barrier:%s", name);
        setenv("LCCL_ALGO", setting, true);
        LcalCommPtr comm = rank_join(self);

        for (int late = 0; late < self->size; late++) {
            usleep(late == self->rank ? 3000 : 0);
            ++*arrivals;
            CHECK_OK(LcclBarrier(comm, NULL));
            rounds++;
            CHECK_THAT(*arrivals >= rounds * self->size, "%s did not wait for %d", name, late);
        }
        CHECK_OK(LcclCommDestroy(comm));
    }
    CHECK(rounds);
}
TEST_ON_EACH_BACKEND(barrier, nobody_leaves_before_the_last_arrives, .size = 3)
