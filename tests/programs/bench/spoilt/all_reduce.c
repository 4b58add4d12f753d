/* Damages FP32 AllReduce on the last rank, in the way that SPOIL names. */
#include <stdlib.h>
#include <string.h>

#include "lcal_api.h"

__typeof__(LcclAllReduce) __real_LcclAllReduce, __wrap_LcclAllReduce;

int __wrap_LcclAllReduce(void *send, void *recv, int64_t count, HcclDataType type, HcclReduceOp op,
                         LcalCommPtr comm, aclrtStream stream)
{
    static _Thread_local int calls;
    const char *how = getenv("SPOIL");
    int code = __real_LcclAllReduce(send, recv, count, type, op, comm, stream);
    LcalCommArgs *args;

    if (!how || type != HCCL_DATA_TYPE_FP32 || LcalGetCommArgsHost(comm, &args) != LCAL_SUCCESS ||
        args->rank != args->rankSize - 1)
        return code;
    calls++;
    if (strcmp(how, "output") == 0 || (strcmp(how, "later") == 0 && calls > 2))
        ((float *)recv)[count - 1] += 1;
    if (strcmp(how, "much") == 0)
        ((float *)recv)[count - 1] += 3;
    if (strcmp(how, "input") == 0)
        ((float *)send)[0] += 1;
    return code;
}
