/* Heat spreads round a ring of cells, of which each rank owns a span. At every step a rank puts
 * its two edge cells into its neighbours' halos, with a signal that says which step they are of.
 *
 *     mpirun -np 4 halo_exchange
 */
#include <lcal_shmem.h>

#include "launch.h"

enum { CELLS = 64, STEPS = 200 };
enum { LEFT, RIGHT };

/* Two halos in turn are enough: a neighbour needs our edge to go on, so it is at most one step
 * ahead. */
struct halo {
    uint64_t step;
    double cell[2];
};

static void diffuse(double *cells, int count, double left, double right)
{
    for (int i = 0; i < count; i++) {
        double old = cells[i];

        cells[i] = (left + 2 * old + (i + 1 < count ? cells[i + 1] : right)) / 4;
        left = old;
    }
}

static double initial_heat(int cell)
{
    return cell * cell % 101;
}

/* Does the whole ring alone, and compares. */
static int count_wrong(const double *cells, int rank, int size)
{
    int count = size * CELLS;
    double *ring = calloc(count, sizeof(*ring));
    int wrong = 0;

    if (!ring)
        fail("no memory for the whole ring");
    for (int i = 0; i < count; i++)
        ring[i] = initial_heat(i);
    for (int step = 0; step < STEPS; step++)
        diffuse(ring, count, ring[count - 1], ring[0]);
    for (int i = 0; i < CELLS; i++)
        wrong += cells[i] != ring[rank * CELLS + i];
    free(ring);
    return wrong;
}

int main(void)
{
    struct halo *halos;
    double cells[CELLS];
    int rank, size;
    LcalCommPtr comm = launch_join(&rank, &size);

    check(LcalSymMalloc(comm, 2 * sizeof(*halos), (void **)&halos)); /* a new heap is zeroed */
    for (int i = 0; i < CELLS; i++)
        cells[i] = initial_heat(rank * CELLS + i);

    for (uint64_t step = 1; step <= STEPS; step++) {
        int turn = step % 2;

        check(LcclPutSignal(&halos[RIGHT].cell[turn], &cells[0], sizeof(double), &halos[RIGHT].step,
                            step, LCAL_SIGNAL_SET, (rank + size - 1) % size, comm, NULL));
        check(LcclPutSignal(&halos[LEFT].cell[turn], &cells[CELLS - 1], sizeof(double),
                            &halos[LEFT].step, step, LCAL_SIGNAL_SET, (rank + 1) % size, comm,
                            NULL));
        check(LcclWaitSignal(&halos[LEFT].step, LCAL_CMP_GE, step, comm, NULL));
        check(LcclWaitSignal(&halos[RIGHT].step, LCAL_CMP_GE, step, comm, NULL));
        diffuse(cells, CELLS, halos[LEFT].cell[turn], halos[RIGHT].cell[turn]);
    }

    int wrong = count_wrong(cells, rank, size);
    printf("rank %d of %d: %d cells are wrong after %d steps\n", rank, size, wrong, STEPS);
    check(LcalSymFree(comm, halos));
    check(LcclCommDestroy(comm));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
