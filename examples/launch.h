/* What the examples share: joining the job that mpirun, srun or torchrun started, and stopping at
 * the first error. A job on several hosts also needs LCAL_COMM_ID. */
#ifndef EXAMPLES_LAUNCH_H
#define EXAMPLES_LAUNCH_H

#include <lcal_ext.h>
#include <stdio.h>
#include <stdlib.h>

/* _Exit says no goodbye, so the other ranks fail too instead of waiting. */
static inline _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    _Exit(EXIT_FAILURE);
}

static inline void check(int code)
{
    if (code != LCAL_SUCCESS)
        fail(LcalGetLastError());
}

static inline int launch_read_number(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);

    if (end == text || *end || number != (int)number)
        fail("the launcher's rank or number of ranks is not a whole number");
    return (int)number;
}

/* Without a launcher, the process is a job of one rank. */
static inline LcalCommPtr launch_join(int *rank, int *size)
{
    /* Slurm comes last, because the others are often started inside its jobs. */
    static const char *const variables[][3] = {
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},  /* Open MPI */
        {"RANK", "WORLD_SIZE"},                            /* torchrun */
        {"PMI_RANK", "PMI_SIZE"},                          /* MPICH */
        {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_ID"}, /* a batch script lacks the third */
    };
    LcalCommPtr comm;

    *rank = 0;
    *size = 1;
    for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++) {
        const char *rank_text = getenv(variables[i][0]);
        const char *size_text = getenv(variables[i][1]);

        if (rank_text && size_text && (!variables[i][2] || getenv(variables[i][2]))) {
            *rank = launch_read_number(rank_text);
            *size = launch_read_number(size_text);
            break;
        }
    }
    check(LcalCommInitRankLocal(*size, *rank, &comm));
    return comm;
}

#endif
