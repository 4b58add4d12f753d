/* Ranks as threads make seeded calls on streams, while a bystander reads their state and, in every
 * other round, aborts one of them. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "lcal_shmem.h"
#include "support/trial.h"

enum { RANKS = 3, STREAMS = 3, BATCH = 4, CALLS = 200, SECONDS = 280 };

struct round {
    uint64_t seed;
    bool aborts;
    atomic_int next_rank;
    atomic_int calls;
    atomic_int finished;
    LcalCommPtr comms[RANKS];
    pthread_barrier_t barrier; /* of the ranks and the bystander */
};

static void check_unless_aborted(int code)
{
    CHECK_THAT(code == 0 || code == LCAL_ERROR_ABORTED, "%s", LcalGetLastError());
}

/* False once the communicator has failed. */
static bool run_batch(LcalCommPtr comm, aclrtStream streams[STREAMS], uint64_t *common,
                      uint64_t *own)
{
    struct trial trials[BATCH];
    int failure;

    for (int i = 0; i < BATCH; i++) {
        trials[i] = trial_draw_with_shifts(common, own, RANKS, 256 * KIB);
        trial_prepare(&trials[i], comm);
        check_unless_aborted(trial_call(&trials[i], streams[trial_random(own) % STREAMS]));
    }
    for (int i = 1; i < STREAMS; i++)
        aclrtSynchronizeStream(streams[i]);
    CHECK_OK(LcalCommGetAsyncError(comm, &failure));
    check_unless_aborted(failure);
    for (int i = 0; i < BATCH; i++)
        (failure ? trial_free : trial_finish)(&trials[i]);
    return !failure;
}

/* The next batch runs beside these two, and synchronises their streams. */
static void signal_next_rank(LcalCommPtr comm, int rank, uint64_t *signal, uint64_t value,
                             aclrtStream streams[STREAMS], uint64_t *own)
{
    check_unless_aborted(LcclPutSignal(NULL, NULL, 0, signal, value, LCAL_SIGNAL_SET,
                                       (rank + 1) % RANKS, comm,
                                       streams[trial_random(own) % STREAMS]));
    check_unless_aborted(
        LcclWaitSignal(signal, LCAL_CMP_GE, value, comm, streams[trial_random(own) % STREAMS]));
}

static void *be_rank(void *argument)
{
    struct round *round = argument;
    int rank = round->next_rank++;
    uint64_t common = round->seed;
    uint64_t own = trial_random(&common) + rank;
    aclrtStream streams[STREAMS] = {NULL};
    bool working = true;
    uint64_t *signal;

    CHECK_OK(LcalCommInitThread(rank, RANKS, "stress", &round->comms[rank]));
    CHECK_OK(LcalSymMalloc(round->comms[rank], sizeof(*signal), (void **)&signal));
    for (int i = 1; i < STREAMS; i++)
        CHECK_OK(aclrtCreateStream(&streams[i]));
    pthread_barrier_wait(&round->barrier);
    for (int call = 0; working && (round->aborts || call < CALLS); call += BATCH) {
        signal_next_rank(round->comms[rank], rank, signal, call + 1, streams, &own);
        working = run_batch(round->comms[rank], streams, &common, &own);
        atomic_fetch_add_explicit(&round->calls, BATCH, memory_order_relaxed);
    }
    CHECK(working == !round->aborts);
    round->finished++;
    pthread_barrier_wait(&round->barrier);
    for (int i = 1; i < STREAMS; i++)
        aclrtDestroyStream(streams[i]);
    CHECK_OK(LcclCommDestroy(round->comms[rank]));
    return NULL;
}

static void stand_by(struct round *round)
{
    uint64_t state = round->seed;

    pthread_barrier_wait(&round->barrier);
    while (round->finished < RANKS) {
        LcalCommPtr comm = round->comms[trial_random(&state) % RANKS];
        uint64_t bytes;
        int failure;

        LcalPrintDFX2Log(comm);
        CHECK_OK(LcalCommGetAsyncError(comm, &failure));
        CHECK_OK(LcalCommGetBytesSent(comm, 1, &bytes));
        if (round->aborts && atomic_load_explicit(&round->calls, memory_order_relaxed) > CALLS)
            CHECK_OK(LcalCommAbort(comm));
        usleep(trial_random(&state) % 2000);
    }
    pthread_barrier_wait(&round->barrier);
}

static void run_round(uint64_t seed, bool aborts)
{
    struct round round = {.seed = seed, .aborts = aborts};
    pthread_t threads[RANKS];

    pthread_barrier_init(&round.barrier, NULL, RANKS + 1);
    for (int rank = 0; rank < RANKS; rank++)
        CHECK(pthread_create(&threads[rank], NULL, be_rank, &round) == 0);
    stand_by(&round);
    for (int rank = 0; rank < RANKS; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&round.barrier);
}

int main(void)
{
    const char *const algorithms[] = {"auto", "ring", "tree", "mesh"};
    const char *const backends[] = {"window", "fabric"};
    uint64_t seed = 0;

    alarm(SECONDS);
    setenv("LCCL_SOCKET_IFNAME", "lo", true);
    setenv("LCCL_DEBUG_FILE", "/dev/null", true);
    for (int backend = 0; backend < COUNT_OF(backends); backend++) {
        for (int algorithm = 0; algorithm < COUNT_OF(algorithms); algorithm++) {
            setenv("LCCL_BACKEND", backends[backend], true);
            setenv("LCCL_ALGO", algorithms[algorithm], true);
            setenv("LCCL_TRACE_FILE", algorithm % 2 ? "/dev/null" : "", true);
            run_round(++seed, false);
            run_round(++seed, true);
        }
    }
    return EXIT_SUCCESS;
}
