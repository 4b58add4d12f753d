/* The one source of every kernel, included once for each instruction set.
 *
 * A large fold is pieces up to a cache line of the first target, then blocks, then pieces again.
 * Both use the vector arithmetic of lanes.h, so an element's position never changes its result.
 * Both read all sources before they write a target, which may therefore be one of them.
 * Offsets count bytes of a target. */
#ifndef COLLECTIVES_FOLD_KERNELS_H
#define COLLECTIVES_FOLD_KERNELS_H

#include "base/arithmetic.h"
#include "collectives/fold/lanes.h"

enum {
    BLOCK_VECTORS = 4,
    BLOCK_BYTES = BLOCK_VECTORS * VECTOR_BYTES,
    WORTH_ALIGNING = 2048 /* bytes; below it, the extra pieces cost more than split stores */
};

/* Before a loop over a block's vectors, which then stay in registers. */
#define UNROLLED _Pragma("GCC unroll 4")

/* Bytes of a target for each byte of a source. */
INLINE size_t growth(struct recipe recipe)
{
    return lanes_element_bytes(recipe.to) / lanes_element_bytes(recipe.from);
}

INLINE vector finish(struct recipe recipe, struct partial result, int divisor)
{
    if (recipe.op == FOLD_AVG && divisor > 1)
        result = lanes_divide(recipe.to, result, divisor);
    return lanes_encode(recipe.to, result);
}

INLINE struct partial read_piece(struct recipe recipe, const char *source, size_t at, size_t piece)
{
    vector padded = {0};
    source += at / growth(recipe);
    if (piece < VECTOR_BYTES) {
        padded = vector_load(source, piece / growth(recipe));
        source = (const char *)&padded;
    }
    return lanes_decode(recipe, source);
}

INLINE void fold_pieces(struct recipe recipe, const struct fold *fold, size_t at, size_t end)
{
    while (at < end) {
        size_t piece = vector_largest_piece(end - at);
        struct partial result = read_piece(recipe, fold->sources[0], at, piece);
        for (int s = 1; recipe.op != FOLD_COPY && s < fold->source_count; s++)
            result = lanes_combine(recipe, result, read_piece(recipe, fold->sources[s], at, piece));

        vector bits = finish(recipe, result, fold->divisor);
        for (int t = 0; t < fold->target_count; t++)
            vector_store(fold->targets[t] + at, bits, piece);
        at += piece;
    }
}

INLINE void write_block(char *to, const vector *block, bool streamed)
{
    if (streamed && (uintptr_t)to % STREAM_BYTES == 0) {
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++)
            vector_stream(to + v * VECTOR_BYTES, block[v]);
    } else {
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++)
            vector_store(to + v * VECTOR_BYTES, block[v], VECTOR_BYTES);
    }
}

/* `fold` is a copy, so that the stores to the targets cannot be taken to change it. */
INLINE void fold_blocks(struct recipe recipe, struct fold fold, size_t at, size_t end)
{
    size_t stride = VECTOR_BYTES / growth(recipe);
    for (; at < end; at += BLOCK_BYTES) {
        struct partial results[BLOCK_VECTORS];
        const char *from = fold.sources[0] + at / growth(recipe);
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++)
            results[v] = lanes_decode(recipe, from + v * stride);
        for (int s = 1; recipe.op != FOLD_COPY && s < fold.source_count; s++) {
            from = fold.sources[s] + at / growth(recipe);
            UNROLLED
            for (int v = 0; v < BLOCK_VECTORS; v++)
                results[v] =
                    lanes_combine(recipe, results[v], lanes_decode(recipe, from + v * stride));
        }

        vector block[BLOCK_VECTORS];
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++)
            block[v] = finish(recipe, results[v], fold.divisor);
        for (int t = 0; t < fold.target_count; t++)
            write_block(fold.targets[t] + at, block, t < fold.streamed);
    }
}

typedef void fold_range(const struct fold *fold, size_t at, size_t end);

static void fold_large(const struct fold *fold, size_t end, fold_range *pieces, fold_range *blocks)
{
    size_t head = 0;
    if (end >= WORTH_ALIGNING && fold->target_count > 0)
        head = -(uintptr_t)fold->targets[0] % CACHE_LINE;
    size_t tail = end - (end - head) % BLOCK_BYTES;

    if (head > 0)
        pieces(fold, 0, head);
    blocks(fold, head, tail);
    if (tail < end)
        pieces(fold, tail, end);
    if (fold->streamed)
        vector_finish_streaming();
}

#define RECIPE(from, to, op)                                                                       \
    ((struct recipe){HCCL_DATA_TYPE_##from, HCCL_DATA_TYPE_##to, FOLD_##op})

#define DEFINE_KERNEL(from, to, op)                                                                \
    static void pieces_##from##_##to##_##op(const struct fold *fold, size_t at, size_t end)        \
    {                                                                                              \
        fold_pieces(RECIPE(from, to, op), fold, at, end);                                          \
    }                                                                                              \
    static void blocks_##from##_##to##_##op(const struct fold *fold, size_t at, size_t end)        \
    {                                                                                              \
        fold_blocks(RECIPE(from, to, op), *fold, at, end);                                         \
    }                                                                                              \
    static void fold_##from##_##to##_##op(const struct fold *fold)                                 \
    {                                                                                              \
        size_t end = fold->bytes * growth(RECIPE(from, to, op));                                   \
        if (end < BLOCK_BYTES)                                                                     \
            pieces_##from##_##to##_##op(fold, 0, end);                                             \
        else                                                                                       \
            fold_large(fold, end, pieces_##from##_##to##_##op, blocks_##from##_##to##_##op);       \
    }

#define LIST_KERNEL(from, to, op)                                                                  \
    [HCCL_DATA_TYPE_##from != HCCL_DATA_TYPE_##to][HCCL_DATA_TYPE_##from][FOLD_##op] =             \
        fold_##from##_##to##_##op,

/* Lists the kernel of another type, which gives the same bits. */
#define LIST_SHARED(type, owner, op)                                                               \
    [0][HCCL_DATA_TYPE_##type][FOLD_##op] = fold_##owner##_##owner##_##op,

/* clang-format off */
#define SIGNLESS(X, a, b)   X(a, b, SUM) X(a, b, PROD)
#define SIGNED(X, a, b)     X(a, b, MAX) X(a, b, MIN) X(a, b, AVG)
#define ARITHMETIC(X, a, b) SIGNLESS(X, a, b) SIGNED(X, a, b)
#define BITWISE(X, a, b)    X(a, b, BAND) X(a, b, BOR) X(a, b, BXOR)

#define OWN_KERNELS(X)                                                                             \
    ARITHMETIC(X, UINT8, UINT8)   SIGNED(X, INT8, INT8)     BITWISE(X, UINT8, UINT8)               \
    ARITHMETIC(X, UINT16, UINT16) SIGNED(X, INT16, INT16)   X(UINT8, UINT8, COPY)                  \
    ARITHMETIC(X, UINT32, UINT32) SIGNED(X, INT32, INT32)                                          \
    ARITHMETIC(X, UINT64, UINT64) SIGNED(X, INT64, INT64)                                          \
    ARITHMETIC(X, FP16, FP16)     ARITHMETIC(X, BFP16, BFP16)                                      \
    ARITHMETIC(X, FP32, FP32)     ARITHMETIC(X, FP64, FP64)                                        \
    ARITHMETIC(X, FP16, FP32)     ARITHMETIC(X, BFP16, FP32)                                       \
    ARITHMETIC(X, FP8E4M3, FP32)  ARITHMETIC(X, FP8E5M2, FP32)                                     \
    ARITHMETIC(X, INT8, INT32)    BITWISE(X, INT8, INT32)

#define SHARED_KERNELS(X)                                                                          \
    SIGNLESS(X, INT8, UINT8)   BITWISE(X, INT8, UINT8)                                             \
    SIGNLESS(X, INT16, UINT16) BITWISE(X, INT16, UINT8) BITWISE(X, UINT16, UINT8)                  \
    SIGNLESS(X, INT32, UINT32) BITWISE(X, INT32, UINT8) BITWISE(X, UINT32, UINT8)                  \
    SIGNLESS(X, INT64, UINT64) BITWISE(X, INT64, UINT8) BITWISE(X, UINT64, UINT8)

#define KERNEL_TABLE {OWN_KERNELS(LIST_KERNEL) SHARED_KERNELS(LIST_SHARED)}
/* clang-format on */

OWN_KERNELS(DEFINE_KERNEL)

#endif
