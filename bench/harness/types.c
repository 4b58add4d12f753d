#include "types.h"

const struct type types[] = {
    {"int8", HCCL_DATA_TYPE_INT8, 1, TYPE_SIGNED, 0},
    {"uint8", HCCL_DATA_TYPE_UINT8, 1, TYPE_UNSIGNED, 0},
    {"int16", HCCL_DATA_TYPE_INT16, 2, TYPE_SIGNED, 0},
    {"uint16", HCCL_DATA_TYPE_UINT16, 2, TYPE_UNSIGNED, 0},
    {"int32", HCCL_DATA_TYPE_INT32, 4, TYPE_SIGNED, 0},
    {"uint32", HCCL_DATA_TYPE_UINT32, 4, TYPE_UNSIGNED, 0},
    {"int64", HCCL_DATA_TYPE_INT64, 8, TYPE_SIGNED, 0},
    {"uint64", HCCL_DATA_TYPE_UINT64, 8, TYPE_UNSIGNED, 0},
    {"half", HCCL_DATA_TYPE_FP16, 2, TYPE_FLOAT, 10},
    {"bfloat16", HCCL_DATA_TYPE_BFP16, 2, TYPE_FLOAT, 7},
    {"float", HCCL_DATA_TYPE_FP32, 4, TYPE_FLOAT, 23},
    {"double", HCCL_DATA_TYPE_FP64, 8, TYPE_FLOAT, 52},
    {"int128", HCCL_DATA_TYPE_INT128, 16, TYPE_OPAQUE, 0},
    {"hif8", HCCL_DATA_TYPE_HIF8, 1, TYPE_OPAQUE, 0},
    {"f8e4m3", HCCL_DATA_TYPE_FP8E4M3, 1, TYPE_OPAQUE, 0},
    {"f8e5m2", HCCL_DATA_TYPE_FP8E5M2, 1, TYPE_OPAQUE, 0},
    {"f8e8m0", HCCL_DATA_TYPE_FP8E8M0, 1, TYPE_OPAQUE, 0},
    {0},
};

const struct op ops[] = {
    {"sum", HCCL_REDUCE_SUM, false},
    {"prod", HCCL_REDUCE_PROD, false},
    {"max", HCCL_REDUCE_MAX, false},
    {"min", HCCL_REDUCE_MIN, false},
    {"avg", LCCL_REDUCE_AVG, false},
    {"band", LCCL_REDUCE_BAND, true},
    {"bor", LCCL_REDUCE_BOR, true},
    {"bxor", LCCL_REDUCE_BXOR, true},
    {0},
};

bool op_accepts(const struct op *op, const struct type *type)
{
    return type->kind != TYPE_OPAQUE && !(op->bitwise && type->kind == TYPE_FLOAT);
}
