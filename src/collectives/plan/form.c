#include "collectives/plan/form.h"

#include <stdio.h>

#include "collectives/call.h"

/* clang-format off */
#define PLAIN(type, bytes)     {HCCL_DATA_TYPE_##type, bytes, 0, ENCODING_PLAIN}
#define RANGE_BIT(type, bytes) {HCCL_DATA_TYPE_##type, bytes, FORMAT_TILE / 8, ENCODING_RANGE_BIT}
#define EXPONENT               {HCCL_DATA_TYPE_FP32, 8, 0, ENCODING_EXPONENT}
#define CLAMPED_BFP16          {HCCL_DATA_TYPE_BFP16, 2, 0, ENCODING_CLAMPED}
#define SCALED_INT8            {HCCL_DATA_TYPE_INT8, 1, FORMAT_SCALE_BYTES, ENCODING_SCALE}

/* Any other reduction is arithmetic in the type itself, whose partial results need nothing more. */
static const struct {
    HcclDataType type;
    HcclReduceOp op;
    struct wire_format host_sum;
    struct wire_format partial;
} wide_reductions[] = {
    {HCCL_DATA_TYPE_FP16,   HCCL_REDUCE_SUM,  RANGE_BIT(FP16, 2),  PLAIN(FP32, 4)},
    {HCCL_DATA_TYPE_FP16,   LCCL_REDUCE_AVG,  RANGE_BIT(FP16, 2),  PLAIN(FP32, 4)},
    {HCCL_DATA_TYPE_FP16,   HCCL_REDUCE_PROD, EXPONENT,            EXPONENT},
    {HCCL_DATA_TYPE_BFP16,  HCCL_REDUCE_SUM,  RANGE_BIT(BFP16, 2), RANGE_BIT(FP32, 4)},
    {HCCL_DATA_TYPE_BFP16,  LCCL_REDUCE_AVG,  RANGE_BIT(BFP16, 2), RANGE_BIT(FP32, 4)},
    {HCCL_DATA_TYPE_BFP16,  HCCL_REDUCE_PROD, EXPONENT,            EXPONENT},
    {HCCL_DATA_TYPE_FP32,   LCCL_REDUCE_AVG,  RANGE_BIT(FP32, 4),  RANGE_BIT(FP32, 4)},
    {HCCL_DATA_TYPE_FP64,   LCCL_REDUCE_AVG,  RANGE_BIT(FP64, 8),  RANGE_BIT(FP64, 8)},
    {HCCL_DATA_TYPE_INT8,   LCCL_REDUCE_AVG,  PLAIN(INT32, 4),     PLAIN(INT32, 4)},
    {HCCL_DATA_TYPE_UINT8,  LCCL_REDUCE_AVG,  PLAIN(INT32, 4),     PLAIN(INT32, 4)},
    {HCCL_DATA_TYPE_INT16,  LCCL_REDUCE_AVG,  PLAIN(INT32, 4),     PLAIN(INT32, 4)},
    {HCCL_DATA_TYPE_UINT16, LCCL_REDUCE_AVG,  PLAIN(INT32, 4),     PLAIN(INT32, 4)},
    {HCCL_DATA_TYPE_INT32,  LCCL_REDUCE_AVG,  PLAIN(FP64, 8),      PLAIN(FP64, 8)},
    {HCCL_DATA_TYPE_UINT32, LCCL_REDUCE_AVG,  PLAIN(FP64, 8),      PLAIN(FP64, 8)},
    {HCCL_DATA_TYPE_INT64,  LCCL_REDUCE_AVG,  PLAIN(INT128, 16),   PLAIN(INT128, 16)},
    {HCCL_DATA_TYPE_UINT64, LCCL_REDUCE_AVG,  PLAIN(INT128, 16),   PLAIN(INT128, 16)},
};

/* Like other partial results, they have the range that the reduction needs. */
static const struct compressed_reduction {
    LcalCompression compression;
    HcclDataType type;
    struct wire_format sum;
    struct wire_format mean;
} compressed_reductions[] = {
    {LCAL_COMPRESS_BF16, HCCL_DATA_TYPE_FP32,  CLAMPED_BFP16,   RANGE_BIT(BFP16, 2)},
    {LCAL_COMPRESS_INT8, HCCL_DATA_TYPE_FP32,  SCALED_INT8,     SCALED_INT8},
    {LCAL_COMPRESS_INT8, HCCL_DATA_TYPE_FP16,  SCALED_INT8,     SCALED_INT8},
    {LCAL_COMPRESS_INT8, HCCL_DATA_TYPE_BFP16, SCALED_INT8,     SCALED_INT8},
};
/* clang-format on */

static const struct wire_format *find_compressed(const struct call *call)
{
    if (call->op != HCCL_REDUCE_SUM && call->op != LCCL_REDUCE_AVG)
        return NULL;
    for (int i = 0; i < COUNT_OF(compressed_reductions); i++) {
        const struct compressed_reduction *row = &compressed_reductions[i];

        if (row->compression == call->compression && row->type == call->type)
            return call->op == HCCL_REDUCE_SUM ? &row->sum : &row->mean;
    }
    return NULL;
}

bool formats_can_compress(const struct call *call)
{
    return !call->widens && find_compressed(call);
}

struct formats formats_of_call(const struct call *call)
{
    struct wire_format input = {call->type, type_size(call->type)};
    struct wire_format output = {call_output_type(call), type_size(call_output_type(call))};
    struct formats formats = {{input, output, output, output, output}};

    /* A widening call runs only on plans without partial results. */
    if (call->widens || !collective_traits[call->collective].reduces || call->collective == BARRIER)
        return formats;
    for (int i = 0; i < COUNT_OF(wide_reductions); i++) {
        if (wide_reductions[i].type == call->type && wide_reductions[i].op == call->op) {
            formats.of[FORM_HOST_SUM] = wide_reductions[i].host_sum;
            formats.of[FORM_PARTIAL] = wide_reductions[i].partial;
        }
    }
    if (call->compression)
        formats.of[FORM_COMPRESSED] = *find_compressed(call);
    return formats;
}

const char *format_describe(struct wire_format format, char text[FORMAT_TEXT_BYTES])
{
    static const char *const extras[] = {[ENCODING_PLAIN] = "",
                                         [ENCODING_RANGE_BIT] = " with a range bit",
                                         [ENCODING_EXPONENT] = " with an exponent",
                                         [ENCODING_CLAMPED] = "",
                                         [ENCODING_SCALE] = " with a scale"};

    snprintf(text, FORMAT_TEXT_BYTES, "%s%s", type_name(format.type), extras[format.encoding]);
    return text;
}
