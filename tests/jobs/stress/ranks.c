/* Ranks as threads make seeded calls on streams, while a bystander reads their state and, in every
 * other round, aborts one of them. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "harness/trial.h"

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

/* False once the communicator has failed. */
static bool run_batch(LcalCommPtr comm, aclrtStream streams[STREAMS], uint64_t *common,
                      uint64_t *own)
{
    struct trial trials[BATCH];
    int failure;

    for (int i = 0; i < BATCH; i++) {
        trials[i] = trial_draw(common, own, RANKS, 256 * KIB);
        trial_prepare(&trials[i], comm);
        int code = trial_call(&trials[i], streams[trial_random(own) % STREAMS]);
        CHECK_THAT(code == 0 || code == LCAL_ERROR_ABORTED, "%s", LcalGetLastError());
    }
    for (int i = 1; i < STREAMS; i++)
        aclrtSynchronizeStream(streams[i]);
    CHECK_OK(LcalCommGetAsyncError(comm, &failure));
    CHECK_THAT(failure == 0 || failure == LCAL_ERROR_ABORTED, "%s", LcalGetLastError());
    for (int i = 0; i < BATCH; i++)
        (failure ? trial_free : trial_finish)(&trials[i]);
    return !failure;
}

static void *be_rank(void *argument)
{
    struct round *round = argument;
    int rank = round->next_rank++;
    uint64_t common = round->seed;
    uint64_t own = trial_random(&common) + rank;
    aclrtStream streams[STREAMS] = {NULL};
    bool working = true;

    CHECK_OK(LcalCommInitThread(rank, RANKS, "stress", &round->comms[rank]));
    for (int i = 1; i < STREAMS; i++)
        CHECK_OK(aclrtCreateStream(&streams[i]));
    pthread_barrier_wait(&round->barrier);
    for (int call = 0; working && (round->aborts || call < CALLS); call += BATCH) {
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
            run_round(++seed, false);
            run_round(++seed, true);
        }
    }
    return EXIT_SUCCESS;
}
