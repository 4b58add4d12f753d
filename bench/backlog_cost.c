/* Times a backlog of 2,000 and of 20,000 sends of 4 bytes between two processes: queued on a stream
 * and received in order, and left unmatched by receiving them in reverse order.
 *
 *     backlog_cost window|fabric */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/timing.h"
#include "lcal_ext.h"

enum { FEW = 2000, MANY = 20000, ROUNDS = 5 };

static int32_t values[MANY];

static int pass_messages(int rank, int count, int reverse, LcalCommPtr comm, aclrtStream stream)
{
    int failed = 0;

    for (int turn = 0; turn < count && !failed; turn++) {
        int tag = rank && reverse ? count - 1 - turn : turn;

        values[tag] = rank ? -1 : tag;
        failed = rank ? LcclRecv(&values[tag], 1, HCCL_DATA_TYPE_INT32, 0, tag, comm, NULL) ||
                            values[tag] != tag
                      : LcclSend(&values[tag], 1, HCCL_DATA_TYPE_INT32, 1, tag, comm, stream);
    }
    return failed || aclrtSynchronizeStream(stream) || LcclBarrier(comm, NULL);
}

static int measure(int rank, int count, int reverse, LcalCommPtr comm, aclrtStream stream)
{
    double times[ROUNDS];
    int failed = LcclBarrier(comm, NULL);

    for (int round = 0; round < ROUNDS && !failed; round++) {
        double began = timing_microseconds();

        failed = pass_messages(rank, count, reverse, comm, stream);
        times[round] = timing_microseconds() - began;
    }
    if (rank == 0 && !failed)
        printf("%6d %-18s %9.2f ms\n", count, reverse ? "unmatched messages" : "queued sends",
               timing_median(times, ROUNDS) / 1000);
    return failed;
}

int main(int argc, char **argv)
{
    LcalCommPtr comm;
    aclrtStream stream;
    char job[32];
    int status = 0;

    if (argc != 2 || (strcmp(argv[1], "window") != 0 && strcmp(argv[1], "fabric") != 0)) {
        fprintf(stderr, "usage: %s window|fabric\n", argv[0]);
        return EXIT_FAILURE;
    }
    snprintf(job, sizeof(job), "backlog_cost %d", (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    setenv("LCCL_BACKEND", argv[1], 1);
    setenv("LCCL_SOCKET_IFNAME", "lo", 1);
    pid_t child = fork();
    if (child < 0) {
        perror("fork");
        return EXIT_FAILURE;
    }
    int rank = child == 0;
    int failed = LcalCommInitRankLocal(2, rank, &comm) || aclrtCreateStream(&stream);
    for (int reverse = 0; reverse < 2 && !failed; reverse++)
        failed =
            measure(rank, FEW, reverse, comm, stream) || measure(rank, MANY, reverse, comm, stream);
    failed = failed || LcclCommDestroy(comm);
    if (failed)
        fprintf(stderr, "%s\n", *LcalGetLastError() ? LcalGetLastError() : "a message is wrong");
    if (rank == 0)
        wait(&status);
    return failed || status;
}
