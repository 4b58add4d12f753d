#include "cases.h"

static int errors_handled, last_error;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    last_error = *code;
    errors_handled++;
}

static MPI_Comm make_forgiving(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    check_sum(comm);
    expect_taken(true);
    errors_handled = 0;
    return comm;
}

static int class_of(int code)
{
    int class;

    MPI_Error_class(code, &class);
    return class;
}

/* They get MPI's own errors, and the communicator goes on. */
void case_bad_arguments(void)
{
    MPI_Comm comm = make_forgiving();
    double in = 0, out;

    MPI_Bcast(&in, 1, MPI_DOUBLE, size, comm);
    CHECK(class_of(last_error) == MPI_ERR_ROOT);
    MPI_Bcast(&in, -1, MPI_DOUBLE, 0, comm);
    CHECK(class_of(last_error) == MPI_ERR_COUNT);
    MPI_Bcast(&in, 1, MPI_DATATYPE_NULL, 0, comm);
    CHECK(class_of(last_error) == MPI_ERR_TYPE);
    MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_BAND, comm);
    CHECK(class_of(last_error) == MPI_ERR_OP);
    MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_OP_NULL, comm);
    CHECK(class_of(last_error) == MPI_ERR_OP);
    CHECK(errors_handled == 5);
    for (int i = 0; i < 5; i++)
        expect_taken(false);
    check_sum(comm);
    expect_taken(true);
    MPI_Comm_free(&comm);
}

void case_handled_mismatch(void)
{
    MPI_Comm comm = make_forgiving();
    char text[MPI_MAX_ERROR_STRING];
    int word = 0, length;
    int code = MPI_Allreduce(in_place, &word, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, comm);

    expect_taken(true);
    MPI_Error_string(code, text, &length);
    CHECK(errors_handled == 1 && class_of(code) == MPI_ERR_OTHER);
    CHECK(strstr(text, "MAX") && strstr(text, "SUM"));
    MPI_Comm_free(&comm);
    check_sum(WORLD);
    expect_taken(true);
}

void case_other_count(void)
{
    static float numbers[200];

    MPI_Allreduce(in_place, numbers, rank ? 200 : 100, MPI_FLOAT, MPI_SUM, WORLD);
}

void case_other_call(void)
{
    if (rank == 0)
        MPI_Barrier(WORLD);
    else
        check_sum(WORLD);
}

/* In the next three a rank may get as far as MPI_Finalize, and then an abort can crash Open MPI's
 * launcher. So their errors return. Here no rank waits, and only the end can show the mistake. */
void case_two_roots(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Bcast(&(int){0}, 1, MPI_INT, rank, WORLD);
}

/* The mismatch shows only at the end, where the world's handler would end the job. */
void case_two_roots_on_copies(void)
{
    MPI_Comm copies[2];

    for (int i = 0; i < COUNT_OF(copies); i++) {
        MPI_Comm_dup(WORLD, &copies[i]);
        MPI_Comm_set_errhandler(copies[i], MPI_ERRORS_RETURN);
        MPI_Bcast(&(int){0}, 1, MPI_INT, rank, copies[i]);
    }
    MPI_Comm_free(copies);
}

void case_other_sizes(void)
{
    static int numbers[64];

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Gather(&rank, 1, MPI_INT, numbers, 2, MPI_INT, 0, WORLD) != MPI_SUCCESS || rank);
}

void case_missing_call(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(rank == 1 || MPI_Barrier(WORLD) != MPI_SUCCESS);
}

void case_abort(void)
{
    if (rank == 1)
        MPI_Abort(WORLD, 42);
    check_sum(WORLD);
}
