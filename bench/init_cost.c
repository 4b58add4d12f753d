/* What a communicator costs. It forks some ranks, and prints the worst rank's figures: the time,
 * the bytes sent and the descriptors kept by init; and the resident memory and descriptors gained
 * once it has also run collectives of up to BYTES.
 *
 *     init_cost RANKS [BYTES]
 */
#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lcal_ext.h"

enum { MILLISECONDS, KIBIBYTES_SENT, MEBIBYTES, DESCRIPTORS, FIGURES };

static _Atomic int64_t bytes_sent;

/* Takes the place of the C library's, also for LCCL. */
__attribute__((visibility("default"))) ssize_t send(int socket, const void *data, size_t bytes,
                                                    int flags)
{
    ssize_t sent = sendto(socket, data, bytes, flags, NULL, 0);

    bytes_sent += sent > 0 ? sent : 0;
    return sent;
}

static void must(int code)
{
    if (code) {
        fprintf(stderr, "%s\n", LcalGetLastError());
        exit(1);
    }
}

static void take_figures(double figures[FIGURES])
{
    FILE *memory = fopen("/proc/self/statm", "re");
    DIR *descriptors = opendir("/proc/self/fd");
    char line[128];
    struct timespec now;

    if (!memory || !descriptors || !fgets(line, sizeof(line), memory)) {
        perror("/proc");
        exit(1);
    }
    figures[KIBIBYTES_SENT] = (double)bytes_sent / 1024;
    figures[MEBIBYTES] = strtod(strchr(line, ' '), NULL) * getpagesize() / (1 << 20);
    for (figures[DESCRIPTORS] = 0; readdir(descriptors);)
        figures[DESCRIPTORS]++;
    fclose(memory);
    closedir(descriptors);
    clock_gettime(CLOCK_MONOTONIC, &now);
    figures[MILLISECONDS] = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void exercise(LcalCommPtr comm, int rank, int ranks, int8_t *data, int64_t bytes)
{
    int8_t *own = data + rank * (bytes / ranks);

    memset(data, 1, bytes);
    must(LcclAllReduce(data, data, bytes, HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, comm, NULL));
    if (data[0] != (int8_t)ranks || memcmp(data, data + 1, bytes - 1) != 0) {
        fprintf(stderr, "rank %d has a wrong sum\n", rank);
        exit(1);
    }
    must(LcclAllGather(own, data, bytes / ranks, HCCL_DATA_TYPE_INT8, comm, NULL));
    must(LcclReduceScatter(data, own, bytes / ranks, HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, comm,
                           NULL));
    must(LcclBroadcast(data, bytes, HCCL_DATA_TYPE_INT8, 0, comm, NULL));
}

static void keep_worst_gain(LcalCommPtr comm, const double before[FIGURES], double now[FIGURES])
{
    for (int i = 0; i < FIGURES; i++)
        now[i] -= before[i];
    must(LcclAllReduce(now, now, FIGURES, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_MAX, comm, NULL));
}

static int run_rank(int rank, int ranks, int64_t bytes)
{
    int8_t *data = malloc(bytes);
    double before[FIGURES], formed[FIGURES], after[FIGURES];
    LcalCommPtr comm;

    if (!data)
        return 1;
    explicit_bzero(data, bytes); /* the buffer is not the communicator's memory */
    take_figures(before);
    must(LcalCommInitRankLocal(ranks, rank, &comm));
    take_figures(formed);
    for (int64_t size = bytes; size; size /= 16)
        exercise(comm, rank, ranks, data, size);
    take_figures(after);
    keep_worst_gain(comm, before, formed);
    keep_worst_gain(comm, before, after);
    if (rank == 0)
        printf("%d ranks: init %.1f ms, %.0f KiB sent, %.0f descriptors; after calls %.1f MiB "
               "resident, %.0f descriptors\n",
               ranks, formed[MILLISECONDS], formed[KIBIBYTES_SENT], formed[DESCRIPTORS],
               after[MEBIBYTES], after[DESCRIPTORS]);
    free(data);
    return LcclCommDestroy(comm) != 0;
}

int main(int argc, char **argv)
{
    int ranks = argc > 1 ? atoi(argv[1]) : 0;
    int64_t bytes = argc > 2 ? atoll(argv[2]) : 1 << 20;
    char job[32];
    int failed = 0;

    if (ranks < 1 || ranks > 256 || bytes < 1 || argc > 3) {
        fprintf(stderr, "usage: %s RANKS [BYTES], with 1 to 256 ranks\n", argv[0]);
        return 2;
    }
    snprintf(job, sizeof(job), "init_cost %d", (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    for (int rank = 0; rank < ranks; rank++)
        if (fork() == 0)
            return run_rank(rank, ranks, bytes);
    for (int status; wait(&status) > 0;)
        failed |= status != 0;
    return failed;
}
