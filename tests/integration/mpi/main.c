/* Runs the cases that its arguments name, in order. */
#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cases.h"

/* Many numerical programs have these on. */
enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

int rank, size;
void *const in_place = MPI_IN_PLACE; // NOLINT(performance-no-int-to-ptr): MPI's macro

static atomic_int expected[2];

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, case_##name                                                                         \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(moves),
    CASE(interleaved_buffers),
    CASE(large_counts),
    CASE(reductions),
    CASE(other_reductions),
    CASE(pending_transfers),
    CASE(passive_target),
    CASE(late_rank),
    CASE(threads),
    CASE(short_lived),
    CASE(copy_under_way),
    CASE(many_alive),
    CASE(busy_latecomer),
    CASE(intercommunicators),
    CASE(attributes),
    CASE(files),
    CASE(fork),
    CASE(rank_order),
    CASE(spawn),
    CASE(bad_arguments),
    CASE(handled_mismatch),
    CASE(other_count),
    CASE(other_call),
    CASE(two_roots),
    CASE(two_roots_on_copies),
    CASE(other_sizes),
    CASE(missing_call),
    CASE(abort),
};

void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: on rank %d, %s is false\n", file, line, rank, condition);
    _exit(EXIT_FAILURE);
}

void expect_taken(bool is_taken)
{
    expected[is_taken]++;
}

void check_sum(MPI_Comm comm)
{
    int own, members;

    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &members);

    double sum = own + 1;
    CHECK(MPI_Allreduce(in_place, &sum, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(2 * sum == members * (members + 1));
}

static bool has_threads(char **names)
{
    while (*names && strcmp(*names, "threads") != 0)
        names++;
    return *names;
}

int main(int argc, char **argv)
{
    int provided;

#ifdef OPEN_MPI /* MPICH's own init divides by zero */
    feenableexcept(TRAPS);
#endif
    if (has_threads(argv))
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    else
        MPI_Init(&argc, &argv);
    feenableexcept(TRAPS);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int argument = 1; argument < argc; argument++) {
        int index = 0;

        while (index < COUNT_OF(cases) && strcmp(cases[index].name, argv[argument]) != 0)
            index++;
        CHECK(index < COUNT_OF(cases));
        cases[index].run();
    }
    MPI_Finalize();
    printf("expected of rank %d: took %d calls, and passed on %d\n", rank, expected[true],
           expected[false]);
    return 0;
}
