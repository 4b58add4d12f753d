#include "api/buffers.h"

int refuse_reduction(HcclDataType type, HcclReduceOp op)
{
    if (!type_name(type))
        return REFUSE("dataType is %d, which is no HcclDataType", (int)type);
    if (!op_name(op))
        return REFUSE("op is %d, which is no HcclReduceOp", (int)op);
    if (!fold_find(type, HCCL_REDUCE_SUM))
        return REFUSE("%s can be moved but not reduced; convert it first", type_name(type));
    return REFUSE("%s takes integer types, not %s", op_name(op), type_name(type));
}

static int check_apart(const struct block_layout *block_layout, const char *name, int size)
{
    const int64_t *counts = block_layout->counts;
    const int64_t *starts = block_layout->starts;
    int64_t reach = 0;

    for (int rank = 0; rank < size; rank++) {
        /* Blocks mostly come in order, and then need no comparing. */
        for (int other = 0; counts[rank] && starts[rank] < reach && other < rank; other++)
            if (counts[other] && starts[rank] < starts[other] + counts[other] &&
                starts[other] < starts[rank] + counts[rank])
                return REFUSE("the blocks of ranks %d and %d overlap; check %sDispls", other, rank,
                              name);
        reach = MAX(reach, starts[rank] + counts[rank]);
    }
    return 0;
}

int check_block_layout(const struct block_layout *block_layout, const char *name, HcclDataType type,
                       int size, bool written)
{
    if (!block_layout->counts || !block_layout->starts)
        return REFUSE("%s%s is null", name, block_layout->counts ? "Displs" : "Counts");
    for (int rank = 0; rank < size; rank++) {
        int64_t count = block_layout->counts[rank];
        int64_t start = block_layout->starts[rank];
        int64_t end;

        if (count < 0 || start < 0)
            return REFUSE("%s%s[%d] is negative", name, count < 0 ? "Counts" : "Displs", rank);
        if (__builtin_add_overflow(start, count, &end) ||
            __builtin_mul_overflow(end, type_size(type), &end))
            return REFUSE("%sCounts[%d] and its displacement overflow a size in bytes", name, rank);
    }
    return written ? check_apart(block_layout, name, size) : 0;
}
