/* Times a prepared AllReduce (commit, wait) beside the plain call on a stream (call, synchronise)
 * and on the null stream, in alternating rounds between two processes. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/timing.h"
#include "lcal_ext.h"
#include "lcal_queue.h"

enum { PREPARED, ON_STREAM, ON_NULL, WAYS };
enum { ROUNDS = 15, MAX_COUNT = 1 << 18 };

static float input[MAX_COUNT], output[MAX_COUNT];

static int call(int way, int count, LcclHandle handle, LcalCommPtr comm, aclrtStream stream)
{
    if (way == PREPARED)
        return LcclCommit(handle) || LcclWait(handle);
    return LcclAllReduce(input, output, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm,
                         way == ON_STREAM ? stream : NULL) ||
           (way == ON_STREAM && aclrtSynchronizeStream(stream));
}

static int compare(int rank, int count, LcalCommPtr comm, aclrtStream stream)
{
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;
    double times[WAYS][ROUNDS];
    int calls = 4 * MAX_COUNT / (count + 256);

    operation.sendBuf = input;
    operation.recvBuf = output;
    operation.count = count;
    int failed = LcclPrepare(&operation, comm, &handle);
    for (int turn = 0; turn < WAYS * ROUNDS; turn++) {
        double began = timing_microseconds();

        for (int i = 0; i < calls && !failed; i++)
            failed = call(turn % WAYS, count, handle, comm, stream);
        times[turn % WAYS][turn / WAYS] = (timing_microseconds() - began) / calls;
    }
    if (rank == 0 && !failed)
        printf("%8zu B: prepared %.3f us, on a stream %.3f us, on the null stream %.3f us\n",
               count * sizeof(float), timing_median(times[PREPARED], ROUNDS),
               timing_median(times[ON_STREAM], ROUNDS), timing_median(times[ON_NULL], ROUNDS));
    return failed || LcclRelease(handle);
}

int main(void)
{
    LcalCommPtr comm;
    aclrtStream stream;
    char job[32];
    int status = 0;

    snprintf(job, sizeof(job), "prepared_cost %d", (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    pid_t child = fork();
    if (child < 0) {
        perror("fork");
        return EXIT_FAILURE;
    }
    int rank = child == 0;
    int failed = LcalCommInitRankLocal(2, rank, &comm) || aclrtCreateStream(&stream) ||
                 compare(rank, 2, comm, stream) || compare(rank, 256, comm, stream) ||
                 compare(rank, MAX_COUNT, comm, stream) || LcclCommDestroy(comm);
    if (failed)
        fprintf(stderr, "%s\n", LcalGetLastError());
    if (rank == 0)
        wait(&status);
    return failed || status;
}
