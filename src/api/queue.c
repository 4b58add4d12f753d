/* Prepared operations: checking a description, and the calls on its handle. */
#include "api/buffers.h"
#include "comm/ops/prepared.h"
#include "lcal_queue.h"

enum { MAX_REPEATS = 1 << 20 };

/* No buffer is this long, and sums of a few such lengths cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 56)

/* One buffer's blocks through all repeats, in elements. */
struct tiling {
    struct block_layout layout;
    int64_t count;
    int64_t repeat_stride;
    int blocks;
    int repeats;
};

static int check_types(const LcclOperation *operation, struct call *call)
{
    HcclDataType from = operation->dataType;
    HcclDataType to = operation->outputType;

    if (to == HCCL_DATA_TYPE_RESERVED || to == from)
        return collective_traits[call->collective].reduces ? check_reduction(from, operation->op)
                                                           : 0;
    if (!type_size(to))
        return REFUSE("outputType is %d, which is no HcclDataType", (int)to);
    if (!fold_find_widening(from, to, HCCL_REDUCE_SUM))
        return REFUSE(
            "%s cannot be widened into %s; FP16, BFP16, FP8E4M3 and FP8E5M2 go into FP32, "
            "and INT8 into INT32",
            type_name(from), type_name(to));
    call->widens = true;
    return collective_traits[call->collective].reduces ? check_reduction(to, operation->op) : 0;
}

static int read_tiling(const LcclOperation *operation, const struct prepared *prepared,
                       enum buffer buffer, struct tiling *tiling)
{
    const struct collective_traits *traits = &collective_traits[prepared->call.collective];
    bool sends = buffer == INPUT;
    bool one_block =
        !traits->block_per_rank || (sends ? traits->input : traits->output) == OWN_BLOCK;
    int64_t slice = sends ? operation->sendSliceStride : operation->recvSliceStride;
    int64_t repeat = sends ? operation->sendRepeatStride : operation->recvRepeatStride;
    const char *name = sends ? "send" : "recv";
    int size = prepared->queue->size;

    if (slice < 0 || repeat < 0 || slice > MAX_ELEMENTS / size ||
        MAX(repeat, operation->count) > MAX_ELEMENTS / size / operation->repeats)
        return REFUSE("the count or a %s stride is negative, or overflows a size in bytes", name);
    *tiling = (struct tiling){.count = operation->count,
                              .repeat_stride = repeat ? repeat : operation->count,
                              .blocks = one_block ? 1 : size,
                              .repeats = operation->repeats};
    if (!traits->uneven) {
        tiling->layout.stride = one_block ? 0
                                : slice   ? slice
                                          : operation->count * operation->repeats;
        return 0;
    }
    tiling->layout.counts = sends ? operation->sendCounts : operation->recvCounts;
    tiling->layout.starts = sends ? operation->sendDispls : operation->recvDispls;
    TRY(check_block_layout(&tiling->layout, name, call_output_type(&prepared->call), size, false));
    if (call_reach(&prepared->call, (struct block_layout[]){tiling->layout}, INPUT, 0, size) >
        MAX_ELEMENTS)
        return REFUSE("%sDispls overflow the address space", name);
    return 0;
}

/* Whether two ranks' blocks meet in any two repeats; for one rank, in two different repeats. */
static bool blocks_meet(const struct tiling *tiling, int one, int other)
{
    const struct block_layout *layout = &tiling->layout;
    int64_t length = layout->counts ? layout->counts[one] : tiling->count;
    int64_t others_length = layout->counts ? layout->counts[other] : tiling->count;
    int64_t distance = layout->starts ? layout->starts[other] - layout->starts[one]
                                      : (other - one) * layout->stride;
    int64_t stride = tiling->repeat_stride;
    int64_t max_apart = tiling->repeats - 1;
    int64_t nearest = stride ? -distance / stride : 0;

    for (int64_t shift = nearest - 1; length && others_length && shift <= nearest + 1; shift++) {
        int64_t repeats_apart = CLAMP(shift, -max_apart, max_apart);
        int64_t start = distance + repeats_apart * stride;

        if ((one != other || repeats_apart) && start < length && -start < others_length)
            return true;
    }
    return false;
}

static int check_outputs_apart(const struct tiling *tiling)
{
    /* Even blocks all stand to each other as they do to the first. */
    for (int one = 0; one < (tiling->layout.counts ? tiling->blocks : 1); one++)
        for (int other = one; other < tiling->blocks; other++)
            if (blocks_meet(tiling, one, other))
                return REFUSE("outputs would overlap; raise the slice stride or the repeat stride");
    return 0;
}

/* Each repeat is like the first, so only what reaches from one into another is left to check. */
static int check_repeats_apart(const struct prepared *prepared, const struct tiling *input)
{
    const struct collective_queue *queue = prepared->queue;
    const struct call *call = &prepared->call;
    uintptr_t starts[OUTPUT + 1];
    size_t first[OUTPUT + 1];
    size_t all[OUTPUT + 1];

    for (enum buffer buffer = INPUT; buffer <= OUTPUT; buffer++) {
        starts[buffer] = (uintptr_t)prepared->buffers[buffer];
        first[buffer] =
            call_reach(call, prepared->block_layouts, buffer, queue->rank, queue->size) *
            type_size(buffer == INPUT ? call->type : call_output_type(call));
        all[buffer] = first[buffer]
                          ? first[buffer] + (prepared->repeats - 1) * prepared->repeat_bytes[buffer]
                          : 0;
    }
    bool in_place = ranges_overlap(starts[INPUT], first[INPUT], starts[OUTPUT], first[OUTPUT]) &&
                    prepared->repeat_bytes[INPUT] == prepared->repeat_bytes[OUTPUT];
    if (prepared->repeats > 1 && !in_place &&
        ranges_overlap(starts[INPUT], all[INPUT], starts[OUTPUT], all[OUTPUT]))
        return REFUSE("one repeat's output overlaps another's input");
    return in_place ? check_outputs_apart(input) : 0;
}

/* ---- The one-sided kind: puts, and then a barrier ---- */

static int check_own_block(const struct prepared *prepared)
{
    int rank = prepared->queue->rank;

    for (int repeat = 0; repeat < prepared->repeats; repeat++) {
        struct access put = prepared_put(prepared, rank, repeat);
        uintptr_t from = (uintptr_t)put.local;
        uintptr_t to = (uintptr_t)prepared->list->window + put.offset;

        if (from != to && ranges_overlap(from, put.bytes, to, put.bytes))
            return REFUSE("this rank's own block overlaps the place where it is to go");
    }
    return 0;
}

/* Only the senders together know a receiver's layout, so each can check just its own repeats. */
static int describe_puts(const struct comm *comm, LcclOperation operation,
                         struct prepared *prepared)
{
    struct tiling tiling;

    if (operation.outputType != HCCL_DATA_TYPE_RESERVED &&
        operation.outputType != operation.dataType)
        return REFUSE("a one-sided AlltoAllV cannot widen, since its target does nothing");
    operation.recvCounts = operation.sendCounts;
    prepared->call = call_make(ALLTOALLV, 0, operation.dataType, 0, 0);
    prepared->element = type_size(operation.dataType);
    for (enum buffer buffer = INPUT; buffer <= OUTPUT; buffer++) {
        TRY(read_tiling(&operation, prepared, buffer, &tiling));
        prepared->block_layouts[buffer] = tiling.layout;
        prepared->repeat_bytes[buffer] = tiling.repeat_stride * prepared->element;
    }
    for (int peer = 0; peer < comm->size; peer++) {
        size_t bytes = operation.sendCounts[peer] * prepared->element;
        size_t first = (uintptr_t)operation.recvBuf - (uintptr_t)comm->window;
        size_t reach = operation.recvDispls[peer] * prepared->element +
                       (operation.repeats - 1) * prepared->repeat_bytes[OUTPUT] + bytes;

        TRY(check_buffer(operation.sendBuf, "send", bytes, operation.dataType));
        if (blocks_meet(&tiling, peer, peer))
            return REFUSE("outputs would overlap; raise the repeat stride");
        if (bytes &&
            (first > comm->settings.window_bytes || reach > comm->settings.window_bytes - first))
            return REFUSE(
                "the block for rank %d lies outside the heap; take recvBuf from LcalSymMalloc",
                peer);
    }
    prepared->call = call_make(BARRIER, 0, HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, 0);
    prepared->puts_first = true;
    return check_own_block(prepared);
}

/* ---- Entry points ---- */

static int describe(const struct comm *comm, const LcclOperation *operation,
                    struct prepared *prepared)
{
    static const enum collective collectives[] = {ALLREDUCE, ALLGATHER, REDUCESCATTER, ALLTOALL,
                                                  ALLTOALLV};
    struct call *call = &prepared->call;
    struct tiling tilings[OUTPUT + 1];
    int rank = prepared->queue->rank;
    int64_t bytes;

    if ((unsigned)operation->kind > LCCL_OPERATION_ALLTOALLV_WRITE)
        return REFUSE("kind is %d, which is no LcclOperationKind", (int)operation->kind);
    if (operation->repeats < 1 || operation->repeats > MAX_REPEATS)
        return REFUSE("repeats is %d; use 1 to %d", operation->repeats, MAX_REPEATS);
    TRY(check_count(operation->count, operation->dataType, 1, &bytes));
    if (operation->kind == LCCL_OPERATION_ALLTOALLV_WRITE)
        return describe_puts(comm, *operation, prepared);

    const struct collective_traits *traits = &collective_traits[collectives[operation->kind]];
    *call = call_make(collectives[operation->kind], traits->uneven ? 0 : operation->count,
                      operation->dataType, traits->reduces ? operation->op : 0, 0);
    if (traits->reduces)
        call->compression = comm->selector.compression;
    TRY(check_types(operation, call));
    for (enum buffer buffer = INPUT; buffer <= OUTPUT; buffer++) {
        const struct block_layout *layout = &tilings[buffer].layout;

        TRY(read_tiling(operation, prepared, buffer, &tilings[buffer]));
        prepared->block_layouts[buffer] = *layout;
        prepared->is_spaced |= layout->counts || (layout->stride && layout->stride != call->count);
        prepared->repeat_bytes[buffer] =
            tilings[buffer].repeat_stride *
            type_size(buffer == INPUT ? call->type : call_output_type(call));
    }
    if (traits->uneven && operation->sendCounts[rank] != operation->recvCounts[rank])
        return REFUSE("sendCounts[%d] and recvCounts[%d] are this rank's own block, but differ",
                      rank, rank);
    TRY(check_outputs_apart(&tilings[OUTPUT]));
    TRY(check_buffers(comm, call, prepared->block_layouts, operation->sendBuf, operation->recvBuf));
    return check_repeats_apart(prepared, &tilings[INPUT]);
}

int LcclPrepare(const LcclOperation *operation, LcalCommPtr comm_handle, LcclHandle *handle)
{
    struct comm *comm;

    TRY(require(handle, "the place for the handle"));
    *handle = NULL;
    TRY(require(operation, "operation"));
    if (operation->version < 1 || operation->size < sizeof(*operation))
        return REFUSE("operation has no size and version; start from LCCL_OPERATION_INIT");
    TRY(comm_find(comm_handle, &comm));

    struct prepared pattern = {&comm->prepared, &comm->collectives,
                               .buffers = {operation->sendBuf, operation->recvBuf},
                               .repeats = operation->repeats};
    snprintf(pattern.name, sizeof(pattern.name), "%s",
             operation->name ? operation->name : "unnamed");
    int code = describe(comm, operation, &pattern);
    if (code)
        return error_set(code, "operation '%s': %s", pattern.name, error_text());
    return prepared_create(&pattern, handle);
}

static int refuse_operation(void)
{
    return REFUSE("the operation's handle is null or released, or its communicator destroyed");
}

int LcclCommit(LcclHandle handle)
{
    struct prepared *prepared = handle_find(HANDLE_OPERATION, handle);

    return prepared ? prepared_commit(prepared) : refuse_operation();
}

int LcclWait(LcclHandle handle)
{
    struct prepared *prepared = handle_find(HANDLE_OPERATION, handle);

    return prepared ? prepared_wait(prepared) : refuse_operation();
}

int LcclQuery(LcclHandle handle, int *finished)
{
    struct prepared *prepared = handle_find(HANDLE_OPERATION, handle);

    TRY(require(finished, "finished"));
    return prepared ? prepared_query(prepared, finished) : refuse_operation();
}

int LcclRelease(LcclHandle handle)
{
    struct prepared *prepared = handle_find(HANDLE_OPERATION, handle);

    if (prepared)
        TRY(prepared_finish(prepared));
    if (!handle_close(HANDLE_OPERATION, handle))
        return refuse_operation();
    prepared_release(prepared);
    return 0;
}
