/* This header makes a communicator from an MPI one. It is inline, so the library links no MPI. */
#ifndef LCAL_MPI_H
#define LCAL_MPI_H

#include <mpi.h>
#include <string.h>

#include "lcal_api.h"

/* Collective over mpiComm; each process keeps its rank. */
static inline int LcalCommInitMpi(MPI_Comm mpiComm, LcalCommPtr *comm)
{
    struct {
        int code;
        LcalUniqueId id;
    } made;
    int rank = 0;
    int size = 0;

    if (comm)
        *comm = NULL;
    memset(&made, 0, sizeof(made));
    if (MPI_Comm_rank(mpiComm, &rank) != MPI_SUCCESS ||
        MPI_Comm_size(mpiComm, &size) != MPI_SUCCESS)
        return LCAL_ERROR_BOOTSTRAP;
    if (rank == 0)
        made.code = LcalGetUniqueId(&made.id, 0);
    if (MPI_Bcast(&made, (int)sizeof(made), MPI_BYTE, 0, mpiComm) != MPI_SUCCESS)
        return LCAL_ERROR_BOOTSTRAP;
    if (made.code == LCAL_SUCCESS)
        return LcalCommInitRank(made.id, size, rank, comm);
    /* Rank 0 has the cause. The others offer the empty id, whose refusal points there. */
    if (rank != 0)
        (void)LcalCommInitRank(made.id, size, rank, comm);
    return made.code;
}

#endif
