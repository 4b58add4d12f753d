#include "collectives/plan/form.h"

#include <stdio.h>

#include "collectives/call.h"

/* clang-format off */
#define PLAIN(type, bytes)     {HCCL_DATA_TYPE_##type, bytes, 0, ENCODING_PLAIN}
#define RANGE_BIT(type, bytes) {HCCL_DATA_TYPE_##type, bytes, FORMAT_TILE / 8, ENCODING_RANGE_BIT}
#define EXPONENT               {HCCL_DATA_TYPE_FP32, 8, 0, ENCODING_EXPONENT}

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
/* clang-format on */

struct formats formats_of_call(const struct call *call)
{
    struct wire_format input = {call->type, type_size(call->type)};
    struct wire_format output = {call_output_type(call), type_size(call_output_type(call))};
    struct formats formats = {{input, output, output, output}};

    /* A widening call runs only on plans without partial results. */
    if (call->widens || !collective_traits[call->collective].reduces || call->collective == BARRIER)
        return formats;
    for (int i = 0; i < COUNT_OF(wide_reductions); i++) {
        if (wide_reductions[i].type == call->type && wide_reductions[i].op == call->op) {
            formats.of[FORM_HOST_SUM] = wide_reductions[i].host_sum;
            formats.of[FORM_PARTIAL] = wide_reductions[i].partial;
        }
    }
    return formats;
}

const char *format_describe(struct wire_format format, char text[FORMAT_TEXT_BYTES])
{
    static const char *const extras[] = {[ENCODING_PLAIN] = "",
                                         [ENCODING_RANGE_BIT] = " with a range bit",
                                         [ENCODING_EXPONENT] = " with an exponent"};

    snprintf(text, FORMAT_TEXT_BYTES, "%s%s", type_name(format.type), extras[format.encoding]);
    return text;
}
