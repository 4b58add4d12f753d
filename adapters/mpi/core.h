/* The adapter is two libraries, and this header is what they agree on:
 *
 *     program -> profilers -> liblcal_mpi.so ---- what is passed on ----> the MPI
 *                               (preload.c)                                  ^
 *                                    `-------> liblcal_mpi_core.so ----------'
 *                                              (the other files) ----> liblcal.so
 *
 * The preload links neither MPI nor LCCL, so it is harmless in a shell script or under another MPI.
 * It loads the core only into a process that runs on the MPI for which the core was built.
 *
 * The core has a function `take_NAME` for each collective MPI_NAME, with the same parameters. It
 * returns an MPI error code, or PASS_ON if the MPI is to make the call. All ranks must decide
 * alike, so the decision rests only on what MPI obliges them to agree on, or on a vote. */
#ifndef ADAPTERS_MPI_CORE_H
#define ADAPTERS_MPI_CORE_H

#define EXPORT __attribute__((visibility("default")))

enum { PASS_ON = -1 };

/* Once MPI is initialised. It takes the MPI's own MPI_Allreduce and MPI_Bcast, whose names lead
 * back to the preload. The core stops by itself in MPI_Finalize. */
EXPORT void core_start(void *mpi_allreduce, void *mpi_bcast);

/* Takes an MPI_Comm *, and the MPI's own MPI_Comm_free or MPI_Comm_disconnect. */
EXPORT int core_free(void *comm, int (*mpi_free)(void *comm));

#endif
