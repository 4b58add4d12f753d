/* Under mpirun: init from MPI communicators, and by the domain of the launcher's job. */
#include <stdlib.h>

#include "lcal_mpi.h"
#include "support/trial.h"

static void use(LcalCommPtr comm, MPI_Comm source)
{
    CommArgs *args;
    int rank;
    int size;

    MPI_Comm_rank(source, &rank);
    MPI_Comm_size(source, &size);
    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK(args->rank == rank && args->rankSize == size);
    trial_run_each((struct trial){.count = 1000, .type = HCCL_DATA_TYPE_FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

int main(int argc, char **argv)
{
    LcalCommPtr comm;
    MPI_Comm reversed_half;
    int rank;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_OK(LcalCommInitMpi(MPI_COMM_WORLD, &comm));
    use(comm, MPI_COMM_WORLD);

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &reversed_half);
    CHECK_OK(LcalCommInitMpi(reversed_half, &comm));
    use(comm, reversed_half);

    CHECK_OK(LcalCommInitRankLocal(size, rank, &comm));
    use(comm, MPI_COMM_WORLD);

    /* When rank 0 cannot make an id, no rank is left waiting. */
    if (rank == 0)
        setenv("LCCL_BACKEND", "pigeon", true);
    CHECK_ERROR(LcalCommInitMpi(MPI_COMM_WORLD, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                rank == 0 ? "pigeon" : "LcalGetUniqueId");
    CHECK(!comm);
    return MPI_Finalize();
}
