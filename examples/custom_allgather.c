/* A program's own AllGather, with a stride between the blocks of its output. It is written as a
 * kernel would be, on CommArgs.peerMems, so the ranks must share a host.
 *
 *     mpirun -np 4 custom_allgather
 */
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "launch.h"

enum { COUNT = 100, STRIDE = 128, CALLS = 50, GAP = -1 };

/* What each rank keeps at the start of its window. A call's epoch is its number, so the flags only
 * grow and never need clearing. */
struct window {
    _Alignas(64) _Atomic uint64_t ready;    /* the epoch whose input is in `block` */
    _Alignas(64) _Atomic uint64_t finished; /* calls in which this rank has read every block */
    _Alignas(64) uint64_t begun;            /* calls that this rank has begun */
    int block[COUNT];
};

/* A bare loop would spin for ever if a peer died. */
static void await(_Atomic uint64_t *flag, uint64_t epoch, LcalCommPtr comm)
{
    int failure;

    while (atomic_load_explicit(flag, memory_order_acquire) < epoch) {
        check(LcalCommGetAsyncError(comm, &failure));
        check(failure);
        sched_yield();
    }
}

static void all_gather(const int *input, int *output, const CommArgs *args, LcalCommPtr comm)
{
    struct window *own = (struct window *)args->peerMems[args->rank];
    uint64_t epoch = ++own->begun;

    /* A slower rank may still be reading the last call's block. */
    for (int peer = 0; peer < args->rankSize; peer++)
        await(&((struct window *)args->peerMems[peer])->finished, epoch - 1, comm);
    memcpy(own->block, input, sizeof(own->block));
    atomic_store_explicit(&own->ready, epoch, memory_order_release);

    for (int peer = 0; peer < args->rankSize; peer++) {
        struct window *theirs = (struct window *)args->peerMems[peer];

        await(&theirs->ready, epoch, comm);
        memcpy(output + peer * STRIDE, theirs->block, sizeof(theirs->block));
    }
    atomic_store_explicit(&own->finished, epoch, memory_order_release);
}

static int element(int call, int rank, int index)
{
    return (call * LCAL_MAX_RANK_SIZE + rank) * COUNT + index;
}

int main(void)
{
    static int output[LCAL_MAX_RANK_SIZE * STRIDE];
    int input[COUNT];
    CommArgs *args;
    int rank, size, wrong = 0;
    LcalCommPtr comm = launch_join(&rank, &size);

    check(LcalGetCommArgsHost(comm, &args));
    if (args->extraFlag & LCAL_FLAG_FABRIC || size > LCAL_MAX_RANK_SIZE)
        fail("not every window is mapped here; run at most 128 ranks, on one host");
    for (int i = 0; i < size * STRIDE; i++)
        output[i] = GAP;

    for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < COUNT; i++)
            input[i] = element(call, rank, i);
        all_gather(input, output, args, comm);
        for (int i = 0; i < size * STRIDE; i++)
            wrong +=
                output[i] != (i % STRIDE < COUNT ? element(call, i / STRIDE, i % STRIDE) : GAP);
    }

    printf("rank %d of %d: %d elements were wrong in %d calls\n", rank, size, wrong, CALLS);
    check(LcclCommDestroy(comm));
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
