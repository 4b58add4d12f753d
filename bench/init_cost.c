/* What a communicator costs. It forks some ranks, and prints the worst rank's figures: the time,
 * the bytes sent and the descriptors kept by init; and the resident memory and descriptors gained
 * once it has also made calls of every kind, of up to BYTES. RSS counts in full every shared page
 * that a rank has touched. PSS divides each among those that have, so it adds up to the job's
 * memory.
 *
 *     init_cost RANKS [BYTES]    # needs RANKS times BYTES for the buffers
 */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lcal_ext.h"

enum { MILLISECONDS, KIBIBYTES_SENT, RSS, PSS, DESCRIPTORS, FIGURES };
enum { MAX_RANKS = 256 };

#define TYPE HCCL_DATA_TYPE_INT8

static _Atomic int64_t bytes_sent;
static pthread_barrier_t *all_ranks;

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

static void require(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static void take_figures(double figures[FIGURES])
{
    DIR *descriptors = opendir("/proc/self/fd");
    struct timespec now;

    require(descriptors, "/proc/self/fd");
    figures[KIBIBYTES_SENT] = (double)bytes_sent / 1024;
    for (figures[DESCRIPTORS] = 0; readdir(descriptors);)
        figures[DESCRIPTORS]++;
    closedir(descriptors);
    clock_gettime(CLOCK_MONOTONIC, &now);
    figures[MILLISECONDS] = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* In MiB. This walks every page, so it stays out of what is timed. */
static void take_memory(double figures[FIGURES])
{
    FILE *memory = fopen("/proc/self/smaps_rollup", "re");
    char line[128];

    require(memory, "/proc/self/smaps_rollup");
    while (fgets(line, sizeof(line), memory)) {
        if (strncmp(line, "Rss:", 4) == 0)
            figures[RSS] = strtod(line + 4, NULL) / 1024;
        if (strncmp(line, "Pss:", 4) == 0)
            figures[PSS] = strtod(line + 4, NULL) / 1024;
    }
    fclose(memory);
}

struct rank {
    LcalCommPtr comm;
    int rank;
    int ranks;
    int8_t *data;
};

static void call_even(const struct rank *self, int64_t bytes)
{
    int64_t block = bytes / self->ranks;
    int8_t *data = self->data, *own = data + self->rank * block;

    memset(data, 1, bytes);
    must(LcclAllReduce(data, data, bytes, TYPE, HCCL_REDUCE_SUM, self->comm, NULL));
    if (data[0] != (int8_t)self->ranks || memcmp(data, data + 1, bytes - 1) != 0) {
        fprintf(stderr, "rank %d has a wrong sum\n", self->rank);
        exit(1);
    }
    must(LcclAllGather(own, data, block, TYPE, self->comm, NULL));
    must(LcclReduceScatter(data, own, block, TYPE, HCCL_REDUCE_SUM, self->comm, NULL));
    must(LcclAlltoAll(data, data, block, TYPE, self->comm, NULL));
}

static void call_rooted(const struct rank *self, int64_t bytes, int root)
{
    int64_t block = bytes / self->ranks;
    int8_t *data = self->data, *own = data + self->rank * block;

    must(LcclBroadcast(data, bytes, TYPE, root, self->comm, NULL));
    must(LcclReduce(data, data, bytes, TYPE, HCCL_REDUCE_SUM, root, self->comm, NULL));
    must(LcclGather(own, data, block, TYPE, root, self->comm, NULL));
    must(LcclScatter(data, own, block, TYPE, root, self->comm, NULL));
}

/* These go from one half of the buffer to the other. */
static void call_uneven_and_send(const struct rank *self, int64_t half)
{
    int64_t block = half / self->ranks, counts[MAX_RANKS], starts[MAX_RANKS];
    int8_t *from = self->data, *to = from + half;

    for (int rank = 0; rank < self->ranks; rank++) {
        counts[rank] = block;
        starts[rank] = rank * block;
    }
    must(LcclAlltoAllV(from, counts, starts, to, counts, starts, TYPE, self->comm, NULL));
    must(LcclAllGatherV(from, block, to, counts, starts, TYPE, self->comm, NULL));
    must(LcclReduceScatterV(from, counts, starts, to, block, TYPE, HCCL_REDUCE_SUM, self->comm,
                            NULL));
    must(LcclGroupStart());
    must(LcclSend(from, half, TYPE, (self->rank + 1) % self->ranks, 0, self->comm, NULL));
    must(LcclRecv(to, half, TYPE, (self->rank + self->ranks - 1) % self->ranks, 0, self->comm,
                  NULL));
    must(LcclGroupEnd());
}

static void keep_worst_gain(LcalCommPtr comm, const double before[FIGURES], double now[FIGURES])
{
    for (int i = 0; i < FIGURES; i++)
        now[i] -= before[i];
    must(LcclAllReduce(now, now, FIGURES, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_MAX, comm, NULL));
}

static int run_rank(int rank, int ranks, int64_t bytes)
{
    struct rank self = {NULL, rank, ranks, malloc(bytes)};
    double before[FIGURES] = {0}, formed[FIGURES] = {0}, after[FIGURES] = {0};

    require(self.data, "the buffer");
    explicit_bzero(self.data, bytes); /* the buffer is not the communicator's memory */
    pthread_barrier_wait(all_ranks);  /* a share of a page depends on who else has it */
    take_memory(before);
    pthread_barrier_wait(all_ranks);
    take_figures(before);
    must(LcalCommInitRankLocal(ranks, rank, &self.comm));
    take_figures(formed);
    for (int64_t size = bytes; size; size /= 16) {
        call_even(&self, size);
        call_rooted(&self, size, 0);
        call_rooted(&self, size, ranks - 1);
        call_uneven_and_send(&self, size / 2);
    }
    must(LcclBarrier(self.comm, NULL));
    take_figures(after);
    take_memory(after);

    double mean_pss = after[PSS] - before[PSS];
    must(LcclAllReduce(&mean_pss, &mean_pss, 1, HCCL_DATA_TYPE_FP64, LCCL_REDUCE_AVG, self.comm,
                       NULL));
    keep_worst_gain(self.comm, before, formed);
    keep_worst_gain(self.comm, before, after);
    if (rank == 0)
        printf("%d ranks: init %.1f ms, %.0f KiB sent, %.0f descriptors; after calls %.1f MiB "
               "resident (RSS), %.1f MiB with shared pages divided (PSS; mean %.1f), "
               "%.0f descriptors\n",
               ranks, formed[MILLISECONDS], formed[KIBIBYTES_SENT], formed[DESCRIPTORS], after[RSS],
               after[PSS], mean_pss, after[DESCRIPTORS]);
    free(self.data);
    return LcclCommDestroy(self.comm) != 0;
}

static void make_barrier(int ranks)
{
    pthread_barrierattr_t shared;

    all_ranks =
        mmap(NULL, sizeof(*all_ranks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(all_ranks != MAP_FAILED, "mmap");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(all_ranks, &shared, ranks);
}

int main(int argc, char **argv)
{
    int ranks = argc > 1 ? atoi(argv[1]) : 0;
    int64_t bytes = argc > 2 ? atoll(argv[2]) : 1 << 20;
    char job[32];

    if (ranks < 1 || ranks > MAX_RANKS || bytes < 1 || argc > 3) {
        fprintf(stderr, "usage: %s RANKS [BYTES], with 1 to 256 ranks\n", argv[0]);
        return 2;
    }
    snprintf(job, sizeof(job), "init_cost %d", (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    make_barrier(ranks);
    for (int rank = 0; rank < ranks; rank++) {
        pid_t child = fork();

        require(child >= 0, "fork");
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL); /* or one's failure leaves the rest at the barrier */
            return run_rank(rank, ranks, bytes);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            return 1;
    return 0;
}
