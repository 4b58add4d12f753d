/* The collectives: check the arguments, describe the call, submit it. */
#include "api/buffers.h"
#include "comm/ops/collective_op.h"
#include "lcal_ext.h"

/* Passed by value, so that the compiler keeps only the checks that each collective needs. */
struct arguments {
    enum collective collective;
    void *send;
    void *receive;
    int64_t count; /* of an uneven call: of its one block, if it has such a buffer */
    HcclDataType type;
    HcclReduceOp op;
    int root;
    struct block_layout *block_layouts; /* of an uneven call: the input's and the output's */
};

/* A buffer with one block has this rank's of the other's. */
static int check_uneven(const struct comm *comm, struct arguments given)
{
    const struct collective_traits *traits = &collective_traits[given.collective];
    struct block_layout *block_layouts = given.block_layouts;

    if (traits->input != OWN_BLOCK)
        TRY(check_block_layout(&block_layouts[INPUT], "send", given.type, comm->size, false));
    if (traits->output == OWN_BLOCK && block_layouts[INPUT].starts &&
        (uintptr_t)given.receive ==
            (uintptr_t)given.send + block_layouts[INPUT].starts[comm->rank] * type_size(given.type))
        TRY(check_block_layout(&block_layouts[INPUT], "send", given.type, comm->size,
                               true)); /* in place */
    if (traits->output != OWN_BLOCK)
        TRY(check_block_layout(&block_layouts[OUTPUT], "recv", given.type, comm->size, true));
    if (traits->input == OWN_BLOCK)
        block_layouts[INPUT].counts = block_layouts[OUTPUT].counts;
    if (traits->output == OWN_BLOCK)
        block_layouts[OUTPUT].counts = block_layouts[INPUT].counts;

    ASSUME(block_layouts[INPUT].counts && block_layouts[OUTPUT].counts);
    int64_t sent =
        traits->input == OWN_BLOCK ? given.count : block_layouts[INPUT].counts[comm->rank];
    int64_t received =
        traits->output == OWN_BLOCK ? given.count : block_layouts[OUTPUT].counts[comm->rank];
    if (sent != received)
        return REFUSE("rank %d's own block has %" PRId64 " elements to send but %" PRId64
                      " to receive",
                      comm->rank, sent, received);
    return 0;
}

INLINE int check_call(const struct comm *comm, struct arguments given, struct call *call)
{
    const struct collective_traits *traits = &collective_traits[given.collective];
    int64_t bytes;

    TRY(check_count(given.count, given.type, traits->block_per_rank ? comm->size : 1, &bytes));
    if (traits->reduces)
        TRY(check_reduction(given.type, given.op));
    if (traits->rooted)
        TRY(check_rank(comm, "root", given.root));
    if (traits->uneven)
        TRY(check_uneven(comm, given));
    bool may_compress = traits->reduces && given.collective != BARRIER;
    *call = (struct call){.count = traits->uneven ? 0 : given.count,
                          .collective = given.collective,
                          .type = given.type,
                          .op = given.op,
                          .compression = may_compress ? comm->selector.compression : 0,
                          .root = given.root};
    return check_buffers(comm, call, given.block_layouts, given.send, given.receive);
}

static __attribute__((cold)) int name_call_in_error(enum collective collective, int code)
{
    return error_set(code, "%s: %s", collective_traits[collective].title, error_text());
}

INLINE int submit(struct arguments given, LcalCommPtr handle, aclrtStream stream_handle)
{
    struct comm *comm;
    struct call call;
    struct stream *stream;
    int code;

    if ((code = comm_find(handle, &comm)) || (code = check_call(comm, given, &call)) ||
        (code = comm_find_stream(comm, stream_handle, &stream)))
        return name_call_in_error(given.collective, code);
    return collective_op_submit(&comm->collectives, call, given.send, given.receive,
                                given.block_layouts, stream);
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
    struct block_layout layouts[2] = {{0, sendCounts, sendDispls}, {0, recvCounts, recvDispls}};

    return submit(
        (struct arguments){ALLTOALLV, sendBuf, recvBuf, .type = dataType, .block_layouts = layouts},
        comm, stream);
}

int LcclAllGatherV(void *sendBuf, int64_t sendCount, void *recvBuf, const int64_t *recvCounts,
                   const int64_t *recvDispls, HcclDataType dataType, LcalCommPtr comm,
                   aclrtStream stream)
{
    struct block_layout layouts[2] = {[OUTPUT] = {0, recvCounts, recvDispls}};

    return submit((struct arguments){ALLGATHERV, sendBuf, recvBuf, sendCount, dataType,
                                     .block_layouts = layouts},
                  comm, stream);
}

int LcclReduceScatterV(void *sendBuf, const int64_t *sendCounts, const int64_t *sendDispls,
                       void *recvBuf, int64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                       LcalCommPtr comm, aclrtStream stream)
{
    struct block_layout layouts[2] = {[INPUT] = {0, sendCounts, sendDispls}};

    return submit((struct arguments){REDUCESCATTERV, sendBuf, recvBuf, recvCount, dataType, op,
                                     .block_layouts = layouts},
                  comm, stream);
}
