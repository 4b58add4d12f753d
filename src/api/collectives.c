/* The collectives: check the arguments, build an operation, submit it. */
#include "api/buffers.h"
#include "comm/ops/collective_op.h"
#include "lcal_ext.h"

struct arguments {
    enum collective collective;
    void *send;
    void *receive;
    int64_t count; /* of an uneven call: of its one block, if it has such a buffer */
    HcclDataType type;
    HcclReduceOp op;
    int root;
    struct block_layout block_layouts[2];
};

/* A buffer with one block has this rank's of the other's. */
static int check_uneven(const struct comm *comm, struct arguments *given)
{
    const struct collective_traits *traits = &collective_traits[given->collective];
    struct block_layout *block_layouts = given->block_layouts;

    if (traits->input != OWN_BLOCK)
        TRY(check_block_layout(&block_layouts[INPUT], "send", given->type, comm->size, false));
    if (traits->output == OWN_BLOCK && block_layouts[INPUT].starts &&
        (uintptr_t)given->receive ==
            (uintptr_t)given->send +
                block_layouts[INPUT].starts[comm->rank] * type_size(given->type))
        TRY(check_block_layout(&block_layouts[INPUT], "send", given->type, comm->size,
                               true)); /* in place */
    if (traits->output != OWN_BLOCK)
        TRY(check_block_layout(&block_layouts[OUTPUT], "recv", given->type, comm->size, true));
    if (traits->input == OWN_BLOCK)
        block_layouts[INPUT].counts = block_layouts[OUTPUT].counts;
    if (traits->output == OWN_BLOCK)
        block_layouts[OUTPUT].counts = block_layouts[INPUT].counts;

    ASSUME(block_layouts[INPUT].counts && block_layouts[OUTPUT].counts);
    int64_t sent =
        traits->input == OWN_BLOCK ? given->count : block_layouts[INPUT].counts[comm->rank];
    int64_t received =
        traits->output == OWN_BLOCK ? given->count : block_layouts[OUTPUT].counts[comm->rank];
    if (sent != received)
        return REFUSE("rank %d's own block has %" PRId64 " elements to send but %" PRId64
                      " to receive",
                      comm->rank, sent, received);
    return 0;
}

INLINE int make_op(struct arguments *given, LcalCommPtr handle, aclrtStream stream_handle,
                   struct collective_op *op, struct stream **stream)
{
    const struct collective_traits *traits = &collective_traits[given->collective];
    struct comm *comm;
    int64_t bytes;

    TRY(comm_find(handle, &comm));
    TRY(check_count(given->count, given->type, traits->block_per_rank ? comm->size : 1, &bytes));
    if (traits->reduces)
        TRY(check_reduction(given->type, given->op));
    if (traits->rooted && (given->root < 0 || given->root >= comm->size))
        return REFUSE("root is %d; use 0 to %d", given->root, comm->size - 1);
    if (traits->uneven)
        TRY(check_uneven(comm, given));

    struct call call = call_make(given->collective, traits->uneven ? 0 : given->count, given->type,
                                 given->op, given->root);
    const struct block_layout *block_layouts = traits->uneven ? given->block_layouts : NULL;
    TRY(check_buffers(comm, &call, block_layouts, given->send, given->receive));
    *op = (struct collective_op){
        .queue = &comm->collectives, call, given->send, given->receive, block_layouts};
    return comm_find_stream(comm, stream_handle, stream);
}

INLINE int submit(struct arguments given, LcalCommPtr handle, aclrtStream stream_handle)
{
    struct collective_op op;
    struct stream *stream;
    int code = make_op(&given, handle, stream_handle, &op, &stream);

    if (code)
        return error_set(code, "%s: %s", collective_traits[given.collective].title, error_text());
    return collective_op_submit(&op, stream);
}

int LcclAllReduce(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType,
                  HcclReduceOp op, LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){ALLREDUCE, sendBuf, recvBuf, count, dataType, op}, comm,
                  stream);
}

int LcclAllGather(void *sendBuf, void *recvBuf, int64_t sendCount, HcclDataType dataType,
                  LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){ALLGATHER, sendBuf, recvBuf, sendCount, dataType}, comm,
                  stream);
}

int LcclReduceScatter(void *sendBuf, void *recvBuf, int64_t recvCount, HcclDataType dataType,
                      HcclReduceOp op, LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){REDUCESCATTER, sendBuf, recvBuf, recvCount, dataType, op},
                  comm, stream);
}

int LcclBroadcast(void *buf, int64_t count, HcclDataType dataType, int root, LcalCommPtr comm,
                  aclrtStream stream)
{
    return submit((struct arguments){BROADCAST, buf, buf, count, dataType, .root = root}, comm,
                  stream);
}

int LcclBarrier(LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){BARRIER}, comm, stream);
}

int LcclReduce(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, HcclReduceOp op,
               int root, LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){REDUCE, sendBuf, recvBuf, count, dataType, op, root}, comm,
                  stream);
}

int LcclGather(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, int root,
               LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){GATHER, sendBuf, recvBuf, count, dataType, .root = root}, comm,
                  stream);
}

int LcclScatter(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType, int root,
                LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){SCATTER, sendBuf, recvBuf, count, dataType, .root = root},
                  comm, stream);
}

int LcclAlltoAll(void *sendBuf, void *recvBuf, int64_t countPerPeer, HcclDataType dataType,
                 LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){ALLTOALL, sendBuf, recvBuf, countPerPeer, dataType}, comm,
                  stream);
}

int LcclAlltoAllV(void *sendBuf, const int64_t *sendCounts, const int64_t *sendDispls,
                  void *recvBuf, const int64_t *recvCounts, const int64_t *recvDispls,
                  HcclDataType dataType, LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){ALLTOALLV, sendBuf, recvBuf, .type = dataType,
                                     .block_layouts[INPUT] = {0, sendCounts, sendDispls},
                                     .block_layouts[OUTPUT] = {0, recvCounts, recvDispls}},
                  comm, stream);
}

int LcclAllGatherV(void *sendBuf, int64_t sendCount, void *recvBuf, const int64_t *recvCounts,
                   const int64_t *recvDispls, HcclDataType dataType, LcalCommPtr comm,
                   aclrtStream stream)
{
    return submit((struct arguments){ALLGATHERV, sendBuf, recvBuf, sendCount, dataType,
                                     .block_layouts[OUTPUT] = {0, recvCounts, recvDispls}},
                  comm, stream);
}

int LcclReduceScatterV(void *sendBuf, const int64_t *sendCounts, const int64_t *sendDispls,
                       void *recvBuf, int64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                       LcalCommPtr comm, aclrtStream stream)
{
    return submit((struct arguments){REDUCESCATTERV, sendBuf, recvBuf, recvCount, dataType, op,
                                     .block_layouts[INPUT] = {0, sendCounts, sendDispls}},
                  comm, stream);
}
