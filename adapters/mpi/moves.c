/* These are the collectives that move blocks of one size. LCCL sees only bytes, since the ranks'
 * datatypes may differ. */
#include <stdlib.h>

#include "take.h"

enum kind { BROADCAST, ALLGATHER, GATHER, SCATTER, ALLTOALL };

/* A buffer that this rank does not use has no blocks. */
struct move {
    enum kind kind;
    int root;
    struct block input;
    struct block output;
    int input_blocks;
    int output_blocks;
    bool keeps_output; /* it is there already, in a buffer that must not be written */
};

INLINE int run(enum kind kind, char *input, char *output, int64_t bytes, int root,
               const struct shadow *shadow)
{
    HcclDataType type = HCCL_DATA_TYPE_UINT8;

    switch (kind) {
    case BROADCAST:
        return LcclBroadcast(shadow->rank == root ? input : output, bytes, type, root, shadow->lccl,
                             NULL);
    case ALLGATHER:
        return LcclAllGather(input, output, bytes, type, shadow->lccl, NULL);
    case GATHER:
        return LcclGather(input, output, bytes, type, root, shadow->lccl, NULL);
    case SCATTER:
        return LcclScatter(input, output, bytes, type, root, shadow->lccl, NULL);
    default:
        return LcclAlltoAll(input, output, bytes, type, shadow->lccl, NULL);
    }
}

/* If both buffers are dense, they overlap in a way that LCCL refuses and MPIs put up with. */
static int run_staged(struct shadow *shadow, struct move move, int64_t bytes)
{
    bool unpacks = !move.output.is_dense;
    bool packs = !move.input.is_dense || !unpacks;
    int64_t packed_bytes = packs ? move.input_blocks * bytes : 0;
    char *stage = shadow_allocate(shadow, packed_bytes + unpacks * move.output_blocks * bytes);

    if (!stage)
        return MPI_ERR_OTHER;
    int code = packs ? block_pack(&move.input, move.input_blocks, stage, shadow->comm) : 0;
    if (!code)
        code = run(move.kind, packs ? stage : move.input.buffer,
                   unpacks ? stage + packed_bytes : move.output.buffer, bytes, move.root, shadow);
    if (!code && unpacks && !move.keeps_output)
        code = block_unpack(&move.output, move.output_blocks, stage + packed_bytes, shadow->comm);
    free(stage);
    return shadow_conclude(shadow, code);
}

INLINE int take(struct shadow *shadow, struct move move)
{
    int64_t bytes = move.input_blocks ? move.input.bytes : move.output.bytes;
    int64_t total = move.kind == BROADCAST ? bytes : bytes * shadow->size;
    bool is_dense = move.input.is_dense && move.output.is_dense;

    if (!shadow_takes(shadow, total, false))
        return pass_on();
    if (move.output_blocks && move.output.bytes != bytes)
        return shadow_fail_on_sizes(shadow, bytes, move.output.bytes);
    if (total > MAX_PACKED_BYTES) {
        bool are_all_dense = is_dense;
        int code = shadow_vote(shadow, &are_all_dense);

        if (code || !are_all_dense)
            return code ? shadow_conclude(shadow, code) : pass_on();
    }

    int code = is_dense
                   ? run(move.kind, move.input.buffer, move.output.buffer, bytes, move.root, shadow)
                   : LCAL_ERROR_PARA_CHECK_FAIL;
    return code == LCAL_ERROR_PARA_CHECK_FAIL ? run_staged(shadow, move, bytes)
                                              : shadow_conclude(shadow, code);
}

static const struct block unused = {.is_dense = true};

/* Reads the buffer that has a block for each rank, if this rank has one, and the buffer that has
 * only its own. In place, the second is a part of the first. */
INLINE bool read_pair(const struct shadow *shadow, bool has_all, struct block *all,
                      struct block *own)
{
    if (!has_all)
        *all = unused;
    else if (!read_block(all->buffer, all->count, all->type, all))
        return false;
    if (!has_all || !is_in_place(own->buffer))
        return read_block(own->buffer, own->count, own->type, own);
    *own = *all;
    own->buffer = block_address(all, shadow->rank * all->count);
    return true;
}

EXPORT int take_Bcast(void *buffer, count_t count, MPI_Datatype type, int root, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct block block;

    if (!shadow || !is_rank(shadow, root) || !read_block(buffer, count, type, &block))
        return pass_on();
    if (shadow->rank == root)
        return take(shadow, (struct move){BROADCAST, root, block, unused, 1, 0});
    return take(shadow, (struct move){BROADCAST, root, unused, block, 0, 1});
}

EXPORT int take_Allgather(void *send, count_t send_count, MPI_Datatype send_type, void *receive,
                          count_t receive_count, MPI_Datatype receive_type, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct block own = {send, send_count, send_type};
    struct block all = {receive, receive_count, receive_type};

    if (!shadow || !read_pair(shadow, true, &all, &own))
        return pass_on();
    return take(shadow, (struct move){ALLGATHER, 0, own, all, 1, shadow->size});
}

EXPORT int take_Gather(void *send, count_t send_count, MPI_Datatype send_type, void *receive,
                       count_t receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct block own = {send, send_count, send_type};
    struct block all = {receive, receive_count, receive_type};

    if (!shadow || !is_rank(shadow, root) || !read_pair(shadow, shadow->rank == root, &all, &own))
        return pass_on();
    return take(shadow,
                (struct move){GATHER, root, own, all, 1, shadow->rank == root ? shadow->size : 0});
}

EXPORT int take_Scatter(void *send, count_t send_count, MPI_Datatype send_type, void *receive,
                        count_t receive_count, MPI_Datatype receive_type, int root, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct block all = {send, send_count, send_type};
    struct block own = {receive, receive_count, receive_type};

    if (!shadow || !is_rank(shadow, root) || !read_pair(shadow, shadow->rank == root, &all, &own))
        return pass_on();
    return take(shadow,
                (struct move){SCATTER, root, all, own, shadow->rank == root ? shadow->size : 0, 1,
                              .keeps_output = is_in_place(receive)});
}

EXPORT int take_Alltoall(void *send, count_t send_count, MPI_Datatype send_type, void *receive,
                         count_t receive_count, MPI_Datatype receive_type, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct block output;

    if (!shadow || !read_block(receive, receive_count, receive_type, &output))
        return pass_on();

    struct block input = output;
    if (!is_in_place(send) && !read_block(send, send_count, send_type, &input))
        return pass_on();
    return take(shadow, (struct move){ALLTOALL, 0, input, output, shadow->size, shadow->size});
}

#ifndef LARGE_COUNTS
EXPORT int take_Barrier(MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);

    if (!shadow || !shadow_takes(shadow, 0, false))
        return pass_on();
    return shadow_conclude(shadow, LcclBarrier(shadow->lccl, NULL));
}
#endif
