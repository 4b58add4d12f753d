#include "collectives.h"

#include <limits.h>

#include "pattern.h"

static int lccl_allreduce(const struct call *c)
{
    return LcclAllReduce(c->send, c->recv, c->count, c->type, c->op, c->comm, c->stream);
}

static int lccl_allgather(const struct call *c)
{
    return LcclAllGather(c->send, c->recv, c->count, c->type, c->comm, c->stream);
}

static int lccl_reducescatter(const struct call *c)
{
    return LcclReduceScatter(c->send, c->recv, c->count, c->type, c->op, c->comm, c->stream);
}

static int lccl_broadcast(const struct call *c)
{
    return LcclBroadcast(c->recv, c->count, c->type, c->root, c->comm, c->stream);
}

#ifdef BENCH_MPI
#include <mpi.h>

#define IF_MPI(function) function

/* A type that MPI lacks is moved as another of its size. */
static const MPI_Datatype mpi_types[] = {
    [HCCL_DATA_TYPE_INT8] = MPI_INT8_T,
    [HCCL_DATA_TYPE_UINT8] = MPI_UINT8_T,
    [HCCL_DATA_TYPE_INT16] = MPI_INT16_T,
    [HCCL_DATA_TYPE_UINT16] = MPI_UINT16_T,
    [HCCL_DATA_TYPE_INT32] = MPI_INT32_T,
    [HCCL_DATA_TYPE_UINT32] = MPI_UINT32_T,
    [HCCL_DATA_TYPE_INT64] = MPI_INT64_T,
    [HCCL_DATA_TYPE_UINT64] = MPI_UINT64_T,
    [HCCL_DATA_TYPE_FP16] = MPI_UINT16_T,
    [HCCL_DATA_TYPE_BFP16] = MPI_UINT16_T,
    [HCCL_DATA_TYPE_FP32] = MPI_FLOAT,
    [HCCL_DATA_TYPE_FP64] = MPI_DOUBLE,
    [HCCL_DATA_TYPE_INT128] = MPI_C_DOUBLE_COMPLEX,
    [HCCL_DATA_TYPE_HIF8] = MPI_UINT8_T,
    [HCCL_DATA_TYPE_FP8E4M3] = MPI_UINT8_T,
    [HCCL_DATA_TYPE_FP8E5M2] = MPI_UINT8_T,
    [HCCL_DATA_TYPE_FP8E8M0] = MPI_UINT8_T,
};

static const MPI_Op mpi_ops[] = {
    [HCCL_REDUCE_SUM] = MPI_SUM,   [HCCL_REDUCE_PROD] = MPI_PROD, [HCCL_REDUCE_MAX] = MPI_MAX,
    [HCCL_REDUCE_MIN] = MPI_MIN,   [LCCL_REDUCE_BAND] = MPI_BAND, [LCCL_REDUCE_BOR] = MPI_BOR,
    [LCCL_REDUCE_BXOR] = MPI_BXOR,
};

static const void *mpi_input(const struct call *c)
{
    return c->in_place ? MPI_IN_PLACE : c->send; // NOLINT(performance-no-int-to-ptr): MPI's macro
}

static int mpi_allreduce(const struct call *c)
{
    return MPI_Allreduce(mpi_input(c), c->recv, (int)c->count, mpi_types[c->type], mpi_ops[c->op],
                         MPI_COMM_WORLD);
}

static int mpi_allgather(const struct call *c)
{
    return MPI_Allgather(mpi_input(c), (int)c->count, mpi_types[c->type], c->recv, (int)c->count,
                         mpi_types[c->type], MPI_COMM_WORLD);
}

static int mpi_reducescatter(const struct call *c)
{
    return MPI_Reduce_scatter_block(mpi_input(c), c->recv, (int)c->count, mpi_types[c->type],
                                    mpi_ops[c->op], MPI_COMM_WORLD);
}

static int mpi_broadcast(const struct call *c)
{
    return MPI_Bcast(c->recv, (int)c->count, mpi_types[c->type], c->root, MPI_COMM_WORLD);
}
#else
#define IF_MPI(function) NULL
#endif

static struct origin reduced_whole(int rank, int root, int block)
{
    (void)rank, (void)root, (void)block;
    return (struct origin){PATTERN_REDUCED, 0};
}

static struct origin reduced_share(int rank, int root, int block)
{
    (void)root, (void)block;
    return (struct origin){PATTERN_REDUCED, rank};
}

static struct origin from_each_rank(int rank, int root, int block)
{
    (void)rank, (void)root;
    return (struct origin){block, 0};
}

static struct origin from_root(int rank, int root, int block)
{
    (void)rank, (void)block;
    return (struct origin){root, 0};
}

const struct collective collectives[] = {
    {"allreduce", .reduces = true, .bus_passes = 2, .origin = reduced_whole, .lccl = lccl_allreduce,
     .mpi = IF_MPI(mpi_allreduce)},
    {"allgather", .recv_per_rank = true, .bus_passes = 1, .origin = from_each_rank,
     .lccl = lccl_allgather, .mpi = IF_MPI(mpi_allgather)},
    {"reducescatter", .reduces = true, .send_per_rank = true, .bus_passes = 1,
     .origin = reduced_share, .lccl = lccl_reducescatter, .mpi = IF_MPI(mpi_reducescatter)},
    {"broadcast", .rooted = true, .one_buffer = true, .origin = from_root, .lccl = lccl_broadcast,
     .mpi = IF_MPI(mpi_broadcast)},
    {0},
};

int collective_blocks(const struct collective *collective, int ranks)
{
    return collective->send_per_rank || collective->recv_per_rank ? ranks : 1;
}

double collective_bus_factor(const struct collective *collective, int ranks)
{
    return collective->bus_passes ? collective->bus_passes * (ranks - 1.0) / ranks : 1;
}

bool collective_mpi_accepts(const struct type *type, const struct op *op, int64_t count)
{
    bool narrow_float = type->kind == TYPE_FLOAT && type->size == 2;

    return count <= INT_MAX && !(op && (narrow_float || op->code == LCCL_REDUCE_AVG));
}
