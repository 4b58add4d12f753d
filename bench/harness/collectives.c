#include "collectives.h"

#include <limits.h>

#include "lcal_ext.h"
#include "pattern.h"

static int next_rank(const struct call *c)
{
    return (c->rank + 1) % c->ranks;
}

static int previous_rank(const struct call *c)
{
    return (c->rank + c->ranks - 1) % c->ranks;
}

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

static int lccl_reduce(const struct call *c)
{
    return LcclReduce(c->send, c->recv, c->count, c->type, c->op, c->root, c->comm, c->stream);
}

static int lccl_gather(const struct call *c)
{
    return LcclGather(c->send, c->recv, c->count, c->type, c->root, c->comm, c->stream);
}

static int lccl_scatter(const struct call *c)
{
    return LcclScatter(c->send, c->recv, c->count, c->type, c->root, c->comm, c->stream);
}

static int lccl_alltoall(const struct call *c)
{
    return LcclAlltoAll(c->send, c->recv, c->count, c->type, c->comm, c->stream);
}

/* An error ends the program, so the group may be left open. */
static int lccl_sendrecv(const struct call *c)
{
    int code = LcclGroupStart();

    if (!code)
        code = LcclSend(c->send, c->count, c->type, next_rank(c), 0, c->comm, c->stream);
    if (!code)
        code = LcclRecv(c->recv, c->count, c->type, previous_rank(c), 0, c->comm, c->stream);
    return code ? code : LcclGroupEnd();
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

static int mpi_reduce(const struct call *c)
{
    return MPI_Reduce(c->rank == c->root ? mpi_input(c) : c->send,
                      c->rank == c->root ? c->recv : NULL, (int)c->count, mpi_types[c->type],
                      mpi_ops[c->op], c->root, MPI_COMM_WORLD);
}

static int mpi_gather(const struct call *c)
{
    return MPI_Gather(c->rank == c->root ? mpi_input(c) : c->send, (int)c->count,
                      mpi_types[c->type], c->recv, (int)c->count, mpi_types[c->type], c->root,
                      MPI_COMM_WORLD);
}

static int mpi_scatter(const struct call *c)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI's macro
    void *output = c->in_place && c->rank == c->root ? MPI_IN_PLACE : c->recv;

    return MPI_Scatter(c->send, (int)c->count, mpi_types[c->type], output, (int)c->count,
                       mpi_types[c->type], c->root, MPI_COMM_WORLD);
}

static int mpi_alltoall(const struct call *c)
{
    return MPI_Alltoall(mpi_input(c), (int)c->count, mpi_types[c->type], c->recv, (int)c->count,
                        mpi_types[c->type], MPI_COMM_WORLD);
}

static int mpi_sendrecv(const struct call *c)
{
    return MPI_Sendrecv(c->send, (int)c->count, mpi_types[c->type], next_rank(c), 0, c->recv,
                        (int)c->count, mpi_types[c->type], previous_rank(c), 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
}
#else
#define IF_MPI(function) NULL
#endif

static struct origin reduced_whole(const struct call *c, int block)
{
    (void)c, (void)block;
    return (struct origin){PATTERN_REDUCED, 0};
}

static struct origin reduced_share(const struct call *c, int block)
{
    (void)block;
    return (struct origin){PATTERN_REDUCED, c->rank};
}

static struct origin from_each_rank(const struct call *c, int block)
{
    (void)c;
    return (struct origin){block, 0};
}

static struct origin from_root(const struct call *c, int block)
{
    (void)block;
    return (struct origin){c->root, 0};
}

static struct origin share_from_root(const struct call *c, int block)
{
    (void)block;
    return (struct origin){c->root, c->rank};
}

static struct origin transposed(const struct call *c, int block)
{
    return (struct origin){block, c->rank};
}

static struct origin from_previous(const struct call *c, int block)
{
    (void)block;
    return (struct origin){previous_rank(c), 0};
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
    {"reduce", .reduces = true, .rooted = true, .only_root_receives = true, .origin = reduced_whole,
     .lccl = lccl_reduce, .mpi = IF_MPI(mpi_reduce)},
    {"gather", .rooted = true, .only_root_receives = true, .recv_per_rank = true, .bus_passes = 1,
     .origin = from_each_rank, .lccl = lccl_gather, .mpi = IF_MPI(mpi_gather)},
    {"scatter", .rooted = true, .send_per_rank = true, .bus_passes = 1, .origin = share_from_root,
     .lccl = lccl_scatter, .mpi = IF_MPI(mpi_scatter)},
    {"alltoall", .send_per_rank = true, .recv_per_rank = true, .bus_passes = 1,
     .origin = transposed, .lccl = lccl_alltoall, .mpi = IF_MPI(mpi_alltoall)},
    {"sendrecv", .two_buffers = true, .point_to_point = true, .origin = from_previous,
     .lccl = lccl_sendrecv, .mpi = IF_MPI(mpi_sendrecv)},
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
