/* A program that calls both MPI and LCCL, and uses its own communicator after MPI has ended. */
#include <lcal_ext.h>
#include <lcal_mpi.h>

int main(void)
{
    LcalCommPtr comm;
    int size, by_mpi, by_lccl = 1;

    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (LcalCommInitMpi(MPI_COMM_WORLD, &comm) || LcclBarrier(comm, NULL))
        return 1;
    MPI_Allreduce(&by_lccl, &by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return LcclAllReduce(&by_lccl, &by_lccl, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm,
                         NULL) ||
           LcclCommDestroy(comm) || by_mpi != size || by_lccl != size;
}
