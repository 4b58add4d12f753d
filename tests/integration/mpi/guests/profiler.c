/* A profiler in the usual manner, which must see calls wherever it stands in LD_PRELOAD. */
#include <mpi.h>
#include <stdio.h>

static int sums;

int MPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    sums++;
    return PMPI_Allreduce(send, receive, count, type, op, comm);
}

int MPI_Finalize(void)
{
    printf("the profiler saw %d sums\n", sums);
    return PMPI_Finalize();
}
