/* What a communicator costs. It forks some ranks, and prints the worst rank's figures: the time,
 * the bytes sent and the descriptors kept by init; and the resident memory and descriptors gained
 * once it has also made calls of every kind, of up to BYTES. RSS counts in full every shared page
 * that a rank has touched. PSS divides each among those that have, so it adds up to the job's
 * memory.
 *
 *     init_cost RANKS [BYTES]    # needs RANKS times BYTES for the buffers
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "harness/fail.h"
#include "harness/forks.h"
#include "harness/timing.h"
#include "lcal_ext.h"

enum { MILLISECONDS, KIBIBYTES_SENT, RSS, PSS, DESCRIPTORS, FIGURES };

#define TYPE HCCL_DATA_TYPE_INT8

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
    figures[KIBIBYTES_SENT] = (double)bytes_sent / 1024;
    figures[DESCRIPTORS] = forks_descriptors();
    figures[MILLISECONDS] = timing_microseconds() / 1e3;
}

static void take_memory(double figures[FIGURES])
{
    struct forks_memory memory = forks_memory();

    figures[RSS] = memory.rss;
    figures[PSS] = memory.pss;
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
    int64_t block = half / self->ranks, counts[FORKS_MAX_RANKS], starts[FORKS_MAX_RANKS];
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

static void run_rank(int rank, int ranks, void *argument)
{
    int64_t bytes = *(const int64_t *)argument;
    struct rank self = {NULL, rank, ranks, fail_on_null(malloc(bytes), bytes)};
    double before[FIGURES] = {0}, formed[FIGURES] = {0}, after[FIGURES] = {0};

    explicit_bzero(self.data, bytes); /* the buffer is not the communicator's memory */
    forks_barrier();                  /* a share of a page depends on who else has it */
    take_memory(before);
    forks_barrier();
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
    must(LcclCommDestroy(self.comm));
}

int main(int argc, char **argv)
{
    int ranks = argc > 1 ? atoi(argv[1]) : 0;
    int64_t bytes = argc > 2 ? atoll(argv[2]) : 1 << 20;

    if (ranks < 1 || ranks > FORKS_MAX_RANKS || bytes < 1 || argc > 3) {
        fprintf(stderr, "usage: %s RANKS [BYTES], with 1 to 256 ranks\n", argv[0]);
        return 2;
    }
    return forks_run(ranks, run_rank, &bytes);
}
