/* An ordinary MPI program that times what could suffer under liblcal_mpi.so. Run it with the
 * preload and without. Each figure is the slowest rank's mean, and the median of some rounds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/timing.h"

enum { ROUNDS = 5, MAX_RANKS = 64, MAX_BYTES = 8 << 20 };

static char input[2 * MAX_BYTES], output[2 * MAX_BYTES];
static int rank, size, counts[MAX_RANKS], starts[MAX_RANKS];
static MPI_Datatype strided;
static MPI_Win window;

/* Blocks of two sizes, which add up to about `bytes`. */
static void spread(int bytes, int parity)
{
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = bytes / 8 / size + (peer + parity) % 2;
        starts[peer] = peer * (bytes / 8 / size + 1);
    }
}

static void allgatherv(int bytes)
{
    spread(bytes, 0);
    MPI_Allgatherv(input, counts[rank], MPI_DOUBLE, output, counts, starts, MPI_DOUBLE,
                   MPI_COMM_WORLD);
}

static void alltoallv(int bytes)
{
    spread(bytes, rank);
    MPI_Alltoallv(input, counts, starts, MPI_DOUBLE, output, counts, starts, MPI_DOUBLE,
                  MPI_COMM_WORLD);
}

static void reduce_scatter(int bytes)
{
    spread(bytes, 0);
    MPI_Reduce_scatter(input, output, counts, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void gather(int bytes)
{
    MPI_Gather(input, bytes / size, MPI_BYTE, output, bytes / size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void scatter(int bytes)
{
    MPI_Scatter(input, bytes / size, MPI_BYTE, output, bytes / size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void broadcast_strided(int bytes)
{
    MPI_Bcast(output, bytes / 8, strided, 0, MPI_COMM_WORLD);
}

static void sum_on_new_communicator(int bytes)
{
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(input, output, bytes / 8, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Comm_free(&comm);
}

static void get_during_barrier(int bytes)
{
    for (int i = 0; rank == 1 && i < 100; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Get(output, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void measure(const char *title, void (*pattern)(int bytes), int bytes, int calls)
{
    double rounds[ROUNDS];

    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int call = 0; call < calls; call++) {
            for (int i = 0; i < bytes; i += 64)
                input[i] = output[i] = 0; /* takes the lines back from a peer's cache */
            pattern(bytes);
        }
        double mean = (MPI_Wtime() - start) / calls;
        MPI_Allreduce(&mean, &rounds[round], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%-32s %8d B %10.2f us\n", title, bytes, 1e6 * timing_median(rounds, ROUNDS));
}

static void measure_sizes(const char *title, void (*pattern)(int bytes))
{
    measure(title, pattern, 16 * size, 500);
    measure(title, pattern, 64 << 10, 50);
    measure(title, pattern, 1 << 20, 10);
    measure(title, pattern, MAX_BYTES, 3);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2 || size > MAX_RANKS) {
        fprintf(stderr, "mpi_patterns needs 2 to %d ranks\n", MAX_RANKS);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    MPI_Type_create_resized(MPI_DOUBLE, 0, 16, &strided);
    MPI_Type_commit(&strided);
    MPI_Win_create(input, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);

    measure_sizes("Gather", gather);
    measure_sizes("Scatter", scatter);
    measure_sizes("Allgatherv", allgatherv);
    measure_sizes("Alltoallv", alltoallv);
    measure_sizes("Reduce_scatter, uneven", reduce_scatter);
    measure_sizes("Bcast, strided", broadcast_strided);
    measure("Comm_dup, Allreduce, Comm_free", sum_on_new_communicator, 8, 100);
    measure("100 Gets from a rank in Barrier", get_during_barrier, 8, 10);

    MPI_Win_free(&window);
    MPI_Type_free(&strided);
    MPI_Finalize();
    return 0;
}
