/* Makes 1000 calls of one small collective, for callgrind to count rank 0's instructions:
 *
 *     valgrind --tool=callgrind --toggle-collect=counted_call --callgrind-out-file=calls.out \
 *         build/bin/call_cost allreduce BYTES RANKS
 *     callgrind_annotate --inclusive=yes calls.out | grep Lccl
 *
 * RANKS is 1 or 2. Rank 1 makes each call first, on a stream, so rank 0 never waits for it. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "harness/fail.h"
#include "lcal_ext.h"

enum { WARM_UP_CALLS = 50, CALLS = 1000, MAX_COUNT = 1 << 14 };

static float inputs[2][MAX_COUNT], outputs[2][MAX_COUNT];
static LcalCommPtr comms[2];
static const char *name;
static int count; /* of the larger buffer */
static int ranks;

static int call(int rank, aclrtStream stream)
{
    const HcclDataType type = HCCL_DATA_TYPE_FP32;
    float *input = inputs[rank], *output = outputs[rank];
    LcalCommPtr comm = comms[rank];

    if (strcmp(name, "allreduce") == 0)
        return LcclAllReduce(input, output, count, type, HCCL_REDUCE_SUM, comm, stream);
    if (strcmp(name, "allgather") == 0)
        return LcclAllGather(input, output, count / ranks, type, comm, stream);
    if (strcmp(name, "reducescatter") == 0)
        return LcclReduceScatter(input, output, count / ranks, type, HCCL_REDUCE_SUM, comm, stream);
    if (strcmp(name, "broadcast") == 0)
        return LcclBroadcast(output, count, type, ranks - 1, comm, stream);
    fail(EXIT_USAGE, "give allreduce, allgather, reducescatter or broadcast");
}

/* Not static, so that it keeps the name by which callgrind knows it. */
__attribute__((noinline)) void counted_call(void)
{
    fail_on_error(call(0, NULL), name);
}

static void *join(void *comm)
{
    fail_on_error(LcalCommInitThread(comm != comms, ranks, "call_cost", comm), "init");
    return NULL;
}

int main(int argc, char **argv)
{
    long bytes = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    aclrtStream stream;
    pthread_t peer = {0};

    ranks = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
    if (bytes < 0 || bytes > (long)sizeof(*inputs) || ranks < 1 || ranks > 2)
        fail(EXIT_USAGE, "give a collective, at most %zu bytes, and 1 or 2 ranks", sizeof(*inputs));
    name = argv[1];
    count = (int)(bytes / sizeof(float));
    if (ranks == 2 && pthread_create(&peer, NULL, join, &comms[1]))
        fail(EXIT_FAILURE, "cannot start a thread");
    join(&comms[0]);
    if (ranks == 2)
        pthread_join(peer, NULL);
    fail_on_error(aclrtCreateStream(&stream), "a stream");
    for (int i = -WARM_UP_CALLS; i < CALLS; i++) {
        if (ranks == 2)
            fail_on_error(call(1, stream), name);
        if (i < 0)
            fail_on_error(call(0, NULL), name);
        else
            counted_call();
        fail_on_error(aclrtSynchronizeStream(stream), name);
    }
    return EXIT_SUCCESS;
}
