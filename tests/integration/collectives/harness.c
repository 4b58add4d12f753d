/* The harness itself: a job that goes wrong must not pass. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <signal.h>
#include <unistd.h>

#include "support/job.h"
#include "support/trial.h"

TestSuite(harness, .timeout = 120, .init = cr_redirect_stderr);

enum damage { NONE, WRONG_OUTPUT, WRONG_INPUT, OVERRUN, KILL, STOP, DAMAGES };

static void damage_rank_1(const struct rank *self)
{
    enum damage damage = self->rank == 1 ? *(const enum damage *)self->argument : NONE;
    struct trial trial = {ALLREDUCE, 1000, HCCL_DATA_TYPE_INT8};
    LcalCommPtr comm = rank_join(self);

    trial_prepare(&trial, comm);
    CHECK_OK(trial_call(&trial, NULL));
    trial.receive[999] ^= damage == WRONG_OUTPUT;
    trial.send[0] ^= damage == WRONG_INPUT;
    trial.receive[1000] ^= damage == OVERRUN;
    trial_finish(&trial);
    CHECK_OK(LcclCommDestroy(comm));
    if (damage == KILL || damage == STOP)
        raise(damage == KILL ? SIGKILL : SIGSTOP);
}

Test(harness, any_damage_to_one_rank_fails_the_job)
{
    for (enum damage damage = NONE; damage < DAMAGES; damage++) {
        struct job job = {.size = 3, .argument = &damage, .seconds = damage == STOP};

        cr_assert_eq(job_run(damage_rank_1, job), damage == NONE, "damage %d", damage);
    }
}

Test(harness, a_victim_may_die_or_stop)
{
    for (enum damage damage = KILL; damage <= STOP; damage++)
        cr_assert(job_run(damage_rank_1, (struct job){3, .argument = &damage, .victims = 1 << 1}));
}
