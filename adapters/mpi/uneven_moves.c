/* These are the collectives that move blocks of different sizes. */
#include <stdlib.h>

#include "take.h"

/* A buffer with a block for each rank, as the program described it. */
struct blocks {
    char *buffer;
    const count_t *counts;
    const displacement_t *displacements;
    MPI_Datatype type;
};

/* The same in bytes. MPI allows negative displacements, so they count from the lowest block. */
struct layout {
    char *start;
    char *end;
    int64_t *counts;
    int64_t *offsets;
};

/* The elements of all blocks, as one block; false if the arguments are not valid. */
static bool read_blocks(const struct shadow *shadow, struct blocks blocks, struct block *whole)
{
    int64_t count = 0;

    if (!blocks.counts || !blocks.displacements)
        return false;
    for (int rank = 0; rank < shadow->size; rank++) {
        if (blocks.counts[rank] < 0)
            return false;
        count += blocks.counts[rank];
    }
    return read_block(blocks.buffer, count, blocks.type, whole);
}

static int64_t element_bytes(const struct block *whole)
{
    return whole->count ? whole->bytes / whole->count : 0;
}

/* For dense blocks. The displacement of an empty one may be anything. */
static struct layout lay_out(const struct shadow *shadow, struct blocks blocks,
                             const struct block *whole, int64_t *room)
{
    struct layout layout = {.counts = room, .offsets = room + shadow->size};
    int64_t element = element_bytes(whole);
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;

    for (int rank = 0; rank < shadow->size; rank++) {
        int64_t count = layout.counts[rank] = blocks.counts[rank] * element;
        int64_t offset = layout.offsets[rank] = count ? blocks.displacements[rank] * element : 0;

        lowest = count && offset < lowest ? offset : lowest;
        highest = count && offset + count > highest ? offset + count : highest;
    }
    for (int rank = 0; rank < shadow->size; rank++)
        layout.offsets[rank] -= layout.counts[rank] ? lowest : 0;
    if (whole->bytes) {
        layout.start = blocks.buffer + lowest;
        layout.end = blocks.buffer + highest;
    }
    return layout;
}

static struct block block_of(struct blocks blocks, const struct block *whole, int rank)
{
    int64_t count = blocks.counts[rank];

    return (struct block){count ? block_address(whole, blocks.displacements[rank]) : NULL, count,
                          blocks.type, count * element_bytes(whole), whole->is_dense};
}

static int allgather(const struct shadow *shadow, char *own, struct layout all)
{
    return LcclAllGatherV(own, all.counts[shadow->rank], all.start, all.counts, all.offsets,
                          HCCL_DATA_TYPE_UINT8, shadow->lccl, NULL);
}

static int allgather_staged(struct shadow *shadow, const struct block *own, struct blocks all,
                            const struct block *whole)
{
    struct layout stage = {shadow_allocate(shadow, whole->bytes), NULL, NULL, NULL};

    if (!stage.start)
        return MPI_ERR_OTHER;
    stage.counts = shadow->layouts;
    stage.offsets = shadow->layouts + shadow->size;
    for (int64_t rank = 0, offset = 0; rank < shadow->size; offset += stage.counts[rank++]) {
        stage.counts[rank] = all.counts[rank] * element_bytes(whole);
        stage.offsets[rank] = offset;
    }

    char *packed = stage.start + stage.offsets[shadow->rank];
    int code = block_pack(own, 1, packed, shadow->comm) ?: allgather(shadow, packed, stage);
    for (int rank = 0; rank < shadow->size && !code; rank++) {
        struct block block = block_of(all, whole, rank);

        code = block_unpack(&block, 1, stage.start + stage.offsets[rank], shadow->comm);
    }
    free(stage.start);
    return shadow_conclude(shadow, code);
}

EXPORT int take_Allgatherv(void *send, count_t send_count, MPI_Datatype send_type, void *receive,
                           const count_t *counts, const displacement_t *displacements,
                           MPI_Datatype receive_type, MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct blocks all = {receive, counts, displacements, receive_type};
    struct block whole;

    if (!shadow || !read_blocks(shadow, all, &whole))
        return pass_on();

    struct block place = block_of(all, &whole, shadow->rank);
    struct block own = place;
    if ((!is_in_place(send) && !read_block(send, send_count, send_type, &own)) ||
        !shadow_takes(shadow, whole.bytes, false))
        return pass_on();
    if (own.bytes != place.bytes)
        return shadow_fail_on_sizes(shadow, own.bytes, place.bytes);

    bool is_dense = own.is_dense && whole.is_dense;
    int code = whole.bytes > MAX_PACKED_BYTES ? shadow_vote(shadow, &is_dense) : 0;
    if (code)
        return shadow_conclude(shadow, code);
    if (!is_dense && whole.bytes > MAX_PACKED_BYTES)
        return pass_on();

    /* The send buffer may lie in a gap between the blocks, which LCCL refuses. */
    code = is_dense ? allgather(shadow, own.buffer, lay_out(shadow, all, &whole, shadow->layouts))
                    : LCAL_ERROR_PARA_CHECK_FAIL;
    return code == LCAL_ERROR_PARA_CHECK_FAIL ? allgather_staged(shadow, &own, all, &whole)
                                              : shadow_conclude(shadow, code);
}

static bool lay_out_if_dense(const struct shadow *shadow, struct blocks blocks, int64_t *room,
                             struct layout *layout)
{
    struct block whole;

    if (!read_blocks(shadow, blocks, &whole) || !whole.is_dense)
        return false;
    *layout = lay_out(shadow, blocks, &whole, room);
    return true;
}

/* No rank knows how much the others have, so there is always a vote. */
EXPORT int take_Alltoallv(void *send, const count_t *send_counts,
                          const displacement_t *send_displacements, MPI_Datatype send_type,
                          void *receive, const count_t *receive_counts,
                          const displacement_t *receive_displacements, MPI_Datatype receive_type,
                          MPI_Comm comm)
{
    struct shadow *shadow = shadow_find(comm);
    struct blocks sent = {send, send_counts, send_displacements, send_type};
    struct blocks received = {receive, receive_counts, receive_displacements, receive_type};
    struct layout input = {0};
    struct layout output = {0};

    if (!shadow || is_in_place(send) || !shadow_takes(shadow, 0, false))
        return pass_on();

    bool is_plain =
        lay_out_if_dense(shadow, sent, shadow->layouts, &input) &&
        lay_out_if_dense(shadow, received, shadow->layouts + 2 * shadow->size, &output) &&
        ((uintptr_t)input.end <= (uintptr_t)output.start ||
         (uintptr_t)output.end <= (uintptr_t)input.start);
    int code = shadow_vote(shadow, &is_plain);
    if (!code && !is_plain)
        return pass_on();
    if (!code)
        code = LcclAlltoAllV(input.start, input.counts, input.offsets, output.start, output.counts,
                             output.offsets, HCCL_DATA_TYPE_UINT8, shadow->lccl, NULL);
    return shadow_conclude(shadow, code);
}
