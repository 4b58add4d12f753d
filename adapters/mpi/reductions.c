/* These are the collectives that reduce. All ranks give the same type and operator, so each can
 * tell by itself whether LCCL has them. */
#include <stdlib.h>
#include <string.h>

#include "take.h"

enum kind { ALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCE_SCATTER_UNEVEN };

/* Counts are in the program's elements. */
struct reduction {
    enum kind kind;
    char *send;
    char *receive; /* null if this rank gets no result */
    int64_t input_count;
    int64_t output_count;
    int64_t output_start; /* within the input */
    int root;
    const count_t *counts; /* by rank, if they are uneven */
};

struct arithmetic {
    HcclDataType type;
    HcclReduceOp op;
    int parts; /* LCCL's elements in one of the program's */
};

static int run_uneven(const struct shadow *shadow, const count_t *given,
                      struct arithmetic arithmetic, char *input, char *output)
{
    int64_t *counts = shadow->layouts;
    int64_t *starts = shadow->layouts + shadow->size;

    for (int64_t rank = 0, start = 0; rank < shadow->size; start += counts[rank++]) {
        counts[rank] = (int64_t)given[rank] * arithmetic.parts;
        starts[rank] = start;
    }
    return LcclReduceScatterV(input, counts, starts, output, counts[shadow->rank], arithmetic.type,
                              arithmetic.op, shadow->lccl, NULL);
}

INLINE int run(const struct shadow *shadow, struct reduction call, struct arithmetic arithmetic,
               char *input, char *output)
{
    switch (call.kind) {
    case ALLREDUCE:
        return LcclAllReduce(input, output, call.input_count * arithmetic.parts, arithmetic.type,
                             arithmetic.op, shadow->lccl, NULL);
    case REDUCE:
        return LcclReduce(input, output, call.input_count * arithmetic.parts, arithmetic.type,
                          arithmetic.op, call.root, shadow->lccl, NULL);
    case REDUCE_SCATTER:
        return LcclReduceScatter(input, output, call.output_count * arithmetic.parts,
                                 arithmetic.type, arithmetic.op, shadow->lccl, NULL);
    default:
        return run_uneven(shadow, call.counts, arithmetic, input, output);
    }
}

/* For buffers that LCCL refuses and MPIs put up with: not aligned, or overlapping. */
static int run_staged(struct shadow *shadow, struct reduction call, struct arithmetic arithmetic,
                      const char *input, int64_t size)
{
    char *stage = shadow_allocate(shadow, call.input_count * size);

    if (!stage)
        return MPI_ERR_OTHER;

    char *output = stage + call.output_start * size;
    memcpy(stage, input, call.input_count * size);
    int code = run(shadow, call, arithmetic, stage, output);
    if (!code && call.output_count)
        memcpy(call.receive, output, call.output_count * size);
    free(stage);
    return shadow_conclude(shadow, code);
}

/* In place, MPI wants a rank's share at the start of the buffer, and LCCL leaves it where it was.
 */
INLINE int take(struct shadow *shadow, struct reduction call, MPI_Datatype handle, MPI_Op op)
{
    const struct datatype *type = datatype_find(handle);
    char *input = is_in_place(call.send) ? call.receive : call.send;

    if (!type || call.input_count < 0 || is_in_place(call.receive) ||
        (!input && call.input_count) || (!call.receive && call.output_count))
        return pass_on();

    struct arithmetic arithmetic = {type->element, datatype_operator(type->family, op),
                                    type->family == FAMILY_COMPLEX ? 2 : 1};
    bool rounds = (type->family == FAMILY_REAL || type->family == FAMILY_COMPLEX) &&
                  (arithmetic.op == HCCL_REDUCE_SUM || arithmetic.op == HCCL_REDUCE_PROD);
    if (arithmetic.op == HCCL_REDUCE_RESERVED ||
        !shadow_takes(shadow, call.input_count * type->size, rounds))
        return pass_on();

    bool shifts = call.output_start && call.output_count && input == call.receive;
    char *output = shifts ? input + call.output_start * type->size : call.receive;
    int code = run(shadow, call, arithmetic, input, output);
    if (code == LCAL_ERROR_PARA_CHECK_FAIL && input)
        return run_staged(shadow, call, arithmetic, input, type->size);
    if (!code && shifts)
        memmove(call.receive, output, call.output_count * type->size);
    return shadow_conclude(shadow, code);
}

EXPORT int take_Allreduce(void *send, void *receive, count_t count, MPI_Datatype type, MPI_Op op,
                          MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);

    if (!shadow)
        return pass_on();
    return take(shadow, (struct reduction){ALLREDUCE, send, receive, count, count}, type, op);
}

EXPORT int take_Reduce(void *send, void *receive, count_t count, MPI_Datatype type, MPI_Op op,
                       int root, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);

    if (!shadow || !is_rank(shadow, root))
        return pass_on();

    bool is_root = shadow->rank == root;
    return take(shadow,
                (struct reduction){REDUCE, send, is_root ? receive : NULL, count,
                                   is_root ? count : 0, .root = root},
                type, op);
}

EXPORT int take_Reduce_scatter_block(void *send, void *receive, count_t count, MPI_Datatype type,
                                     MPI_Op op, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);

    if (!shadow)
        return pass_on();
    return take(shadow,
                (struct reduction){REDUCE_SCATTER, send, receive, (int64_t)count * shadow->size,
                                   count, (int64_t)count * shadow->rank},
                type, op);
}

EXPORT int take_Reduce_scatter(void *send, void *receive, const count_t *counts, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct reduction call = {REDUCE_SCATTER, send, receive, .counts = counts};

    if (!shadow || !counts)
        return pass_on();
    for (int rank = 0; rank < shadow->size; rank++) {
        if (counts[rank] < 0)
            return pass_on();
        if (counts[rank] != counts[0])
            call.kind = REDUCE_SCATTER_UNEVEN;
        call.input_count += counts[rank];
        call.output_start += rank < shadow->rank ? counts[rank] : 0;
    }
    call.output_count = counts[shadow->rank];
    return take(shadow, call, type, op);
}
