/* One rank reaches a collective only after a transfer that needs the MPI of a rank inside it. */
#include "cases.h"

enum { LONG_MESSAGE = 1 << 20, ACCESSES = 2000 };

/* Strided data cannot be fetched without its owner's help. */
static MPI_Datatype make_strided(void)
{
    MPI_Datatype type;

    MPI_Type_vector(LONG_MESSAGE / 2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void send_across_a_sum(int *message, MPI_Datatype type, MPI_Comm comm)
{
    MPI_Request request;

    message[LONG_MESSAGE - 2] = rank;
    if (rank == 0) {
        MPI_Irecv(message, 1, type, 1, 0, WORLD, &request);
        check_sum(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(message[LONG_MESSAGE - 2] == 1);
    } else {
        if (rank == 1)
            MPI_Ssend(message, 1, type, 0, 0, WORLD);
        check_sum(comm);
    }
    expect_taken(true);
}

/* The sender comes last to each call, so it never waits in one. */
static void poll_by_broadcasts(int *message, MPI_Datatype type)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (rank == 0)
        MPI_Isend(message, 1, type, 1, 0, WORLD, &request);
    if (rank == 1)
        MPI_Irecv(message, 1, type, 0, 0, WORLD, &request);
    for (int is_done = false; !is_done; expect_taken(true)) {
        if (rank == 1)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        if (rank == 0)
            usleep(20);
        MPI_Bcast(&is_done, 1, MPI_INT, 1, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): null
}

static void overlap_a_nonblocking_sum(int *message)
{
    MPI_Request request;

    message[0] = 1;
    MPI_Iallreduce(in_place, message, LONG_MESSAGE, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank != 1)
        check_sum(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        check_sum(WORLD);
    expect_taken(true);
    CHECK(message[0] == size);
}

void case_pending_transfers(void)
{
    static int message[LONG_MESSAGE];
    MPI_Datatype type = make_strided();
    MPI_Comm fresh;

    send_across_a_sum(message, type, WORLD);
    MPI_Comm_dup(WORLD, &fresh);
    send_across_a_sum(message, type, fresh);
    MPI_Comm_free(&fresh);
    poll_by_broadcasts(message, type);
    overlap_a_nonblocking_sum(message);
    MPI_Type_free(&type);
}

void case_passive_target(void)
{
    static long counter;
    MPI_Win window;

    MPI_Win_create(&counter, sizeof(counter), 1, MPI_INFO_NULL, WORLD, &window);
    for (long i = 0, before; rank == 1 && i < ACCESSES; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Fetch_and_op(&(long){1}, &before, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_unlock(0, window);
        CHECK(before == i);
    }
    MPI_Barrier(WORLD);
    expect_taken(true);
    MPI_Win_free(&window);
    CHECK(counter == (rank == 0 ? ACCESSES : 0));
}

/* Rank 1 comes once there is a file `go`, or after a minute. */
void case_late_rank(void)
{
    for (int looks = 0; rank == 1 && looks < 6000 && access("go", F_OK) != 0; looks++)
        usleep(10000);
    check_sum(WORLD);
    expect_taken(true);
}
