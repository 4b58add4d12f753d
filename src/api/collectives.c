/* The collectives: check the arguments, build a request, submit it. */
#include <inttypes.h>

#include "api/comm_handle.h"
#include "comm/request.h"
#include "lcal_api.h"

struct arguments {
    enum collective collective;
    void *send;
    void *receive;
    int64_t count;
    HcclDataType type;
    HcclReduceOp op;
    int root;
};

static __attribute__((cold)) int refuse_reduction(HcclDataType type, HcclReduceOp op)
{
    if (!op_name(op))
        return REFUSE("op is %d, which is no HcclReduceOp", (int)op);
    if (!fold_find(type, HCCL_REDUCE_SUM))
        return REFUSE("%s can be moved but not reduced; convert it first", type_name(type));
    return REFUSE("%s takes integer types, not %s", op_name(op), type_name(type));
}

static inline int check_buffer(const void *buffer, const char *name, size_t bytes, size_t element)
{
    if (bytes && !buffer)
        return REFUSE("the %s buffer is null", name);
    if (bytes && (uintptr_t)buffer & (MIN(element, sizeof(uint64_t)) - 1))
        return REFUSE("the %s buffer %p is not aligned for its type", name, buffer);
    if ((uintptr_t)buffer + bytes < bytes)
        return REFUSE("%zu bytes from the %s buffer overflow the address space", bytes, name);
    return 0;
}

static inline size_t bytes_held(enum extent extent, bool is_root, size_t block, size_t whole)
{
    return extent == OWN_BLOCK ? block : extent == EVERY_BLOCK || is_root ? whole : 0;
}

static inline int check_buffers(const struct comm *comm, const struct arguments *given,
                                const struct collective_traits *traits)
{
    size_t element = type_size(given->type);
    int64_t block;
    int64_t whole;

    if (given->count < 0)
        return REFUSE("count is %" PRId64 "; it cannot be negative", given->count);
    if (__builtin_mul_overflow(given->count, element, &block) ||
        __builtin_mul_overflow(block, traits->block_per_rank ? comm->size : 1, &whole))
        return REFUSE("count %" PRId64 " overflows a size in bytes", given->count);

    bool is_root = comm->rank == given->root;
    size_t sent = bytes_held(traits->input, is_root, block, whole);
    size_t received = bytes_held(traits->output, is_root, block, whole);
    TRY(check_buffer(given->receive, "receive", received, element));
    TRY(check_buffer(given->send, "send", sent, element));

    uintptr_t send = (uintptr_t)given->send;
    uintptr_t receive = (uintptr_t)given->receive;
    bool overlap = sent && received && send < receive + received && receive < send + sent;
    bool in_place = send + (traits->output == OWN_BLOCK ? comm->rank * block : 0) ==
                    receive + (traits->input == OWN_BLOCK ? comm->rank * block : 0);
    if (overlap && !in_place)
        return REFUSE("the send and receive buffers overlap, but not as an in-place call needs");
    return 0;
}

static inline int check(const struct comm *comm, const struct arguments *given)
{
    const struct collective_traits *traits = &collective_traits[given->collective];

    if (!type_size(given->type))
        return REFUSE("the data type is %d, which is no HcclDataType", (int)given->type);
    if (traits->reduces && !fold_find(given->type, given->op))
        return refuse_reduction(given->type, given->op);
    if (given->root < 0 || given->root >= comm->size)
        return REFUSE("root is %d; use 0 to %d", given->root, comm->size - 1);
    return check_buffers(comm, given, traits);
}

static int submit(const struct arguments *given, LcalCommPtr handle, aclrtStream stream)
{
    struct comm *comm;

    if (comm_find(handle, &comm) != 0 || check(comm, given) != 0)
        return REFUSE("%s: %s", collective_traits[given->collective].title, error_text());

    struct request request = {
        .comm = comm,
        .call = call_make(given->collective, given->count, given->type, given->op, given->root),
        .input = given->send,
        .output = given->receive};
    return request_submit(&request, stream);
}

int LcclAllReduce(void *sendBuf, void *recvBuf, int64_t count, HcclDataType dataType,
                  HcclReduceOp op, LcalCommPtr comm, aclrtStream stream)
{
    return submit(&(struct arguments){ALLREDUCE, sendBuf, recvBuf, count, dataType, op}, comm,
                  stream);
}

int LcclAllGather(void *sendBuf, void *recvBuf, int64_t sendCount, HcclDataType dataType,
                  LcalCommPtr comm, aclrtStream stream)
{
    return submit(&(struct arguments){ALLGATHER, sendBuf, recvBuf, sendCount, dataType}, comm,
                  stream);
}

int LcclReduceScatter(void *sendBuf, void *recvBuf, int64_t recvCount, HcclDataType dataType,
                      HcclReduceOp op, LcalCommPtr comm, aclrtStream stream)
{
    return submit(&(struct arguments){REDUCESCATTER, sendBuf, recvBuf, recvCount, dataType, op},
                  comm, stream);
}

int LcclBroadcast(void *buf, int64_t count, HcclDataType dataType, int root, LcalCommPtr comm,
                  aclrtStream stream)
{
    return submit(&(struct arguments){BROADCAST, buf, buf, count, dataType, .root = root}, comm,
                  stream);
}
