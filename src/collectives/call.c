#include "collectives/call.h"

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/options.h"
#include "base/text.h"

#define TYPES(X)                                                                                   \
    X(INT8, 1), X(INT16, 2), X(INT32, 4), X(FP16, 2), X(FP32, 4), X(INT64, 8), X(UINT64, 8),       \
        X(UINT8, 1), X(UINT16, 2), X(UINT32, 4), X(FP64, 8), X(BFP16, 2), X(INT128, 16),           \
        X(HIF8, 1), X(FP8E4M3, 1), X(FP8E5M2, 1), X(FP8E8M0, 1)
#define SIZE(name, size) [HCCL_DATA_TYPE_##name] = (size)
#define NAME(name, size) [HCCL_DATA_TYPE_##name] = #name

const uint8_t type_sizes[] = {TYPES(SIZE)};

const char *type_name(HcclDataType type)
{
    static const char *const names[] = {TYPES(NAME)};

    return type_size(type) ? names[type] : NULL;
}

const char *op_name(HcclReduceOp op)
{
    static const char *const names[] = {
        [HCCL_REDUCE_SUM] = "SUM", [HCCL_REDUCE_PROD] = "PROD", [HCCL_REDUCE_MAX] = "MAX",
        [HCCL_REDUCE_MIN] = "MIN", [LCCL_REDUCE_AVG] = "AVG",   [LCCL_REDUCE_BAND] = "BAND",
        [LCCL_REDUCE_BOR] = "BOR", [LCCL_REDUCE_BXOR] = "BXOR",
    };

    return (unsigned)op < COUNT_OF(names) ? names[op] : NULL;
}

void block_layouts_copy_arrays(struct block_layout *block_layouts, int size, int64_t *buffer)
{
    const int64_t **arrays[BLOCK_LAYOUT_ARRAYS] = {
        &block_layouts[INPUT].counts, &block_layouts[INPUT].starts, &block_layouts[OUTPUT].counts,
        &block_layouts[OUTPUT].starts};

    for (int i = 0; i < BLOCK_LAYOUT_ARRAYS; i++)
        if (*arrays[i])
            *arrays[i] = memcpy(buffer + i * size, *arrays[i], size * sizeof(*buffer));
}

static bool arrays_equal(const int64_t *array, const int64_t *other, int size)
{
    return array && other ? memcmp(array, other, size * sizeof(*array)) == 0 : array == other;
}

bool block_layouts_equal(const struct block_layout *block_layouts,
                         const struct block_layout *others, int size)
{
    for (enum buffer buffer = INPUT; buffer <= OUTPUT; buffer++)
        if (block_layouts[buffer].stride != others[buffer].stride ||
            !arrays_equal(block_layouts[buffer].counts, others[buffer].counts, size) ||
            !arrays_equal(block_layouts[buffer].starts, others[buffer].starts, size))
            return false;
    return true;
}

bool call_is_known(const struct call *call)
{
    return call->collective < COLLECTIVE_COUNT && type_name(call->type) && op_name(call->op) &&
           options_compression_name(call->compression);
}

void call_add_fields(struct text *text, const struct call *call, const struct call *which)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    bool all = which->collective;
    const char *comma = "";

    if (all)
        text_add(text, call->collective == BARRIER ? "%s" : "%s ", traits->title);
    if (call->collective == BARRIER)
        return;
    if (!traits->uneven && (all || which->count)) {
        text_add(text, "count %" PRId64, call->count);
        comma = ", ";
    }
    if (all || which->type || which->widens) {
        text_add(text, "%s%s%s", comma, all ? "" : "type ", type_name(call->type));
        if (call->widens)
            text_add(text, " into %s", type_name(call_output_type(call)));
        comma = ", ";
    }
    if (traits->reduces && (all || which->op)) {
        text_add(text, "%s%s%s", comma, all ? "" : "operator ", op_name(call->op));
        comma = ", ";
    }
    if (traits->rooted && (all || which->root)) {
        text_add(text, "%sroot %d", comma, (int)call->root);
        comma = ", ";
    }
    if (all ? call->compression : which->compression)
        text_add(text, "%scompression %s", comma, options_compression_name(call->compression));
}

const char *call_describe(const struct call *call, char buffer[CALL_TEXT_BYTES])
{
    struct text text = text_over(buffer, CALL_TEXT_BYTES);

    call_add_fields(&text, call, &(struct call){.collective = 1});
    return buffer;
}
