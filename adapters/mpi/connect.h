/* This module decides which shadows get an LCCL communicator, makes it, and destroys it. It defines
 * shadow_consider_connecting and mpi_progress of shadow.h too. */
#ifndef ADAPTERS_MPI_CONNECT_H
#define ADAPTERS_MPI_CONNECT_H

#include "shadow.h"

struct mpi_collectives {
    __typeof__(MPI_Allreduce) *allreduce;
    __typeof__(MPI_Bcast) *bcast;
};

/* Collective. If it fails, on all ranks, one of them has logged why. */
bool connect_world(struct shadow *shadow, struct mpi_collectives collectives);

/* Does nothing to one that is not connected. */
void disconnect(struct shadow *shadow);

/* Returns how many calls were taken, on all communicators that there have been. */
uint64_t disconnect_all(void);

#endif
