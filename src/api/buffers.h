/* Checks of what a call says about its data. Inline, as they are on the path of every call. */
#ifndef API_BUFFERS_H
#define API_BUFFERS_H

#include <inttypes.h>

#include "api/comm_handle.h"
#include "base/inline.h"

/* Gives the size of `blocks` blocks of `count` elements. */
INLINE int check_count(int64_t count, HcclDataType type, int blocks, int64_t *bytes)
{
    if (!type_size(type))
        return REFUSE("the data type is %d, which is no HcclDataType", (int)type);
    if (count < 0)
        return REFUSE("count is %" PRId64 "; it cannot be negative", count);
    if (__builtin_mul_overflow(count, type_size(type) * blocks, bytes))
        return REFUSE("count %" PRId64 " overflows a size in bytes", count);
    return 0;
}

INLINE int check_buffer(const void *buffer, const char *name, size_t bytes, HcclDataType type)
{
    if (bytes && !buffer)
        return REFUSE("the %s buffer is null", name);
    if (bytes && (uintptr_t)buffer & (type_size(type) - 1) & (sizeof(uint64_t) - 1))
        return REFUSE("the %s buffer %p is not aligned for its type", name, buffer);
    if ((uintptr_t)buffer + bytes < bytes)
        return REFUSE("%zu bytes from the %s buffer overflow the address space", bytes, name);
    return 0;
}

int refuse_reduction(HcclDataType type, HcclReduceOp op);

INLINE int check_reduction(HcclDataType type, HcclReduceOp op)
{
    bool plainly_fine = (unsigned)type <= HCCL_DATA_TYPE_BFP16 && (unsigned)op <= HCCL_REDUCE_MIN;

    return plainly_fine || fold_find(type, op) ? 0 : refuse_reduction(type, op);
}

/* Checks an uneven buffer's arrays, and that its blocks do not overlap if they are written. */
int check_block_layout(const struct block_layout *block_layout, const char *name, HcclDataType type,
                       int size, bool written);

/* In elements, where this rank's block starts in a buffer that has every rank's. */
INLINE int64_t own_start(const struct comm *comm, const struct call *call,
                         const struct block_layout *block_layout)
{
    if (block_layout && block_layout->starts)
        return block_layout->starts[comm->rank];
    return comm->rank * (block_layout && block_layout->stride ? block_layout->stride : call->count);
}

/* The call's counts are known not to overflow. */
INLINE int check_buffers(const struct comm *comm, const struct call *call,
                         const struct block_layout *block_layouts, const void *input,
                         const void *output)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    size_t element = type_size(call->type);
    size_t sent = call_reach(call, block_layouts, INPUT, comm->rank, comm->size) * element;
    size_t received = call_reach(call, block_layouts, OUTPUT, comm->rank, comm->size) *
                      type_size(call_output_type(call));
    uintptr_t send = (uintptr_t)input;
    uintptr_t receive = (uintptr_t)output;

    TRY(check_buffer(output, "receive", received, call_output_type(call)));
    TRY(check_buffer(input, "send", sent, call->type));
    if (!ranges_overlap(send, sent, receive, received))
        return 0;
    if (traits->output == OWN_BLOCK)
        send += own_start(comm, call, block_layouts) * element;
    if (traits->input == OWN_BLOCK)
        receive += own_start(comm, call, block_layouts ? block_layouts + OUTPUT : NULL) * element;
    if (send == receive && !call->widens &&
        !(traits->transposes && (traits->uneven || sent != received)))
        return 0;
    return REFUSE("the send and receive buffers overlap, but not as an in-place call needs");
}

#endif
