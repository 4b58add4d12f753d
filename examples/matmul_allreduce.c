/* A tensor-parallel matrix product. Each rank multiplies its share of the inner dimension, and the
 * shares are summed: once after all the computing, and once tile by tile while it goes on.
 *
 *     mpirun -np 4 matmul_allreduce
 */
#include <lcal_queue.h>
#include <string.h>
#include <time.h>

#include "launch.h"

enum { TILES = 16, TILE_ROWS = 64, ROWS = TILES * TILE_ROWS, COLUMNS = 1024, SHARE = 16, RUNS = 5 };

static float left[ROWS][SHARE], right[SHARE][COLUMNS], partial[ROWS][COLUMNS], whole[ROWS][COLUMNS];

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Small whole numbers, so that every order of summing is exact. */
static float element(int outer, int inner)
{
    return (float)((outer * 7 + inner * 3) % 11 - 5);
}

static void compute_tile(int tile)
{
    for (int row = tile * TILE_ROWS; row < (tile + 1) * TILE_ROWS; row++) {
        memset(partial[row], 0, sizeof(partial[row]));
        for (int inner = 0; inner < SHARE; inner++)
            for (int column = 0; column < COLUMNS; column++)
                partial[row][column] += left[row][inner] * right[inner][column];
    }
}

/* The kernel: a host function on a stream. */
static void compute_and_commit(void *handle)
{
    for (int tile = 0; tile < TILES; tile++) {
        compute_tile(tile);
        check(LcclCommit(handle));
    }
    for (int tile = 0; tile < TILES; tile++)
        check(LcclWait(handle));
}

static void compute(void *unused)
{
    (void)unused;
    for (int tile = 0; tile < TILES; tile++)
        compute_tile(tile);
}

static int count_wrong(int ranks)
{
    int wrong = 0;

    for (int row = 0; row < ROWS; row++) {
        for (int column = row % 61; column < COLUMNS; column += 61) {
            float expected = 0;

            for (int inner = 0; inner < ranks * SHARE; inner++)
                expected += element(row, inner) * element(column + 1, inner);
            wrong += whole[row][column] != expected;
        }
    }
    return wrong;
}

int main(void)
{
    LcclOperation sum = LCCL_OPERATION_INIT;
    LcclHandle handle;
    aclrtStream stream;
    double best[2] = {1e9, 1e9};
    int rank, ranks, wrong = 0;
    LcalCommPtr comm = launch_join(&rank, &ranks);

    check(aclrtCreateStream(&stream));
    for (int inner = 0; inner < SHARE; inner++) {
        for (int row = 0; row < ROWS; row++)
            left[row][inner] = element(row, rank * SHARE + inner);
        for (int column = 0; column < COLUMNS; column++)
            right[inner][column] = element(column + 1, rank * SHARE + inner);
    }
    sum.sendBuf = partial;
    sum.recvBuf = whole;
    sum.count = TILE_ROWS * COLUMNS;
    sum.repeats = TILES;
    sum.name = "sum of the shares";
    check(LcclPrepare(&sum, comm, &handle));

    for (int run = 0; run < 2 * RUNS; run++) {
        int tiled = run % 2;

        memset(whole, 0, sizeof(whole));
        check(LcclBarrier(comm, NULL));
        double began = seconds_now();
        check(aclrtLaunchHostFunc(stream, tiled ? compute_and_commit : compute, handle));
        if (!tiled)
            check(LcclAllReduce(partial, whole, ROWS * COLUMNS, HCCL_DATA_TYPE_FP32,
                                HCCL_REDUCE_SUM, comm, stream));
        check(aclrtSynchronizeStream(stream));
        double seconds = seconds_now() - began;
        best[tiled] = seconds < best[tiled] ? seconds : best[tiled];
        wrong += count_wrong(ranks);
    }
    printf("rank %d of %d: %d sums were wrong; reduce afterwards %.2f ms, tile by tile %.2f ms\n",
           rank, ranks, wrong, best[0] * 1e3, best[1] * 1e3);
    check(LcclRelease(handle));
    check(aclrtDestroyStream(stream));
    check(LcclCommDestroy(comm));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
