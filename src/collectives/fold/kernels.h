/* This is the one source of every kernel, included once for each instruction set.
 *
 * A kernel moves through its buffers in two sizes. A block, in this file, is BLOCK_VECTORS whole
 * vectors, and a piece is one vector or less. A large fold takes pieces until its first target is
 * aligned to a cache line, then blocks, and pieces again for the rest.
 *
 * Both sizes use the vector arithmetic of simd.h, so an element's place never changes its result.
 * Both read all sources before they write a target, which may therefore be one of them. Offsets
 * count bytes of a target.
 *
 * What these loops cannot keep in range goes to the wide fold: integer means and products of
 * narrow floats, of more than two sources; and the rare piece or block in which a sum is not
 * finite. */
#ifndef COLLECTIVES_FOLD_KERNELS_H
#define COLLECTIVES_FOLD_KERNELS_H

#include "base/arithmetic.h"
#include "collectives/fold/wide.h"

enum {
    BLOCK_VECTORS = 4,
    BLOCK_BYTES = BLOCK_VECTORS * VECTOR_BYTES,
    LARGE_BYTES = 2048, /* below this, aligning and streaming cost more than they save */
    SPLIT_BYTES = 8192,
    PLACES_READ = 4
};

/* Before a loop over a block's vectors, which then stay in registers. */
#define UNROLLED _Pragma("GCC unroll 4")

/* Bytes of a target for each byte of a source. */
INLINE size_t growth(struct recipe recipe)
{
    return simd_element_bytes(recipe.to) / simd_element_bytes(recipe.from);
}

INLINE bool is_unwidened_integer(struct recipe recipe)
{
    return is_integer(recipe.to) && recipe.from == recipe.to;
}

/* Hands `bytes` of the targets over to the wide fold. */
INLINE void fold_widely(struct recipe recipe, struct fold fold, size_t at, size_t bytes)
{
    struct wire_format from = {recipe.from, simd_element_bytes(recipe.from)};
    struct wire_format to = {recipe.to, simd_element_bytes(recipe.to)};
    struct wide_fold wide = {fold,
                             .type = recipe.from,
                             .multiplies = recipe.op == FOLD_PROD,
                             .formats = &from,
                             .format_count = 1,
                             .result = to};

    fold_wide_range(&wide, at / to.element_bytes, (at + bytes) / to.element_bytes);
}

/* Whether `count` vectors of sums may have overflowed on the way to results that fit. A SUM of FP32
 * or FP64 is left to do so, and one of FP16 cannot. */
INLINE bool may_have_overflowed(struct recipe recipe, struct fold fold, const struct partial *sums,
                                int count)
{
    bool at_risk = recipe.from == HCCL_DATA_TYPE_BFP16 ? fold.source_count > 2 || fold.divisor > 1
                                                       : is_float(recipe.from) && fold.divisor > 1;
    if (!at_risk || recipe.op != FOLD_SUM)
        return false;

    struct partial total = sums[0];
    UNROLLED
    for (int v = 1; v < count; v++)
        total = simd_combine(recipe, total, sums[v]);
    if (is_narrow_float(recipe.to))
        total.first = IN_VECTORS(f32_vector, total.first, +, total.second);
    return __builtin_expect(any_not_finite(recipe.to, total.first), false);
}

INLINE struct partial read_piece(struct recipe recipe, const char *source, size_t at, size_t piece)
{
    source += at / growth(recipe);
    if (growth(recipe) > 1 && piece == VECTOR_BYTES) /* half a vector need not be a piece */
        return simd_decode(recipe, source);

    vector padded = vector_load(source, piece / growth(recipe));
    return simd_decode(recipe, (const char *)&padded);
}

INLINE void fold_piece(struct recipe recipe, struct fold fold, size_t at, size_t piece)
{
    struct partial result = read_piece(recipe, fold.sources[0], at, piece);
    for (int s = 1; s < fold.source_count; s++)
        result = simd_combine(recipe, result, read_piece(recipe, fold.sources[s], at, piece));
    if (may_have_overflowed(recipe, fold, &result, 1)) {
        fold_widely(recipe, fold, at, piece);
        return;
    }
    if (fold.divisor > 1)
        result = simd_divide(recipe.to, result, fold.divisor);

    vector bits = simd_encode(recipe.to, result);
    for (int t = 0; t < fold.target_count; t++)
        vector_store(fold.targets[t] + at, bits, piece);
}

INLINE void fold_pieces(struct recipe recipe, struct fold fold, size_t at, size_t end)
{
    for (size_t piece; at < end; at += piece) {
        piece = vector_largest_piece(end - at, simd_element_bytes(recipe.to));
        fold_piece(recipe, fold, at, piece);
    }
}

INLINE void gather_block(struct recipe recipe, enum fold_operator op, struct fold fold, size_t at,
                         struct partial *results)
{
    recipe.op = op;
    for (int s = 1; s < fold.source_count; s++) {
        const char *from = fold.sources[s] + at / growth(recipe);
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            struct partial next = simd_decode(recipe, from + v * VECTOR_BYTES / growth(recipe));
            results[v] = simd_combine(recipe, results[v], next);
        }
    }
}

INLINE void store_block(char *to, const vector *block)
{
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++)
        vector_store(to + v * VECTOR_BYTES, block[v], VECTOR_BYTES);
}

INLINE void stream_block(char *to, const vector *block)
{
    if ((uintptr_t)to % STREAM_BYTES) {
        store_block(to, block);
        return;
    }
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++)
        vector_stream(to + v * VECTOR_BYTES, block[v]);
}

INLINE void fold_block(struct recipe recipe, struct fold fold, size_t at)
{
    struct partial results[BLOCK_VECTORS];
    const char *from = fold.sources[0] + at / growth(recipe);
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++)
        results[v] = simd_decode(recipe, from + v * VECTOR_BYTES / growth(recipe));

    /* Tested here, the operator is a constant within each loop over the sources. */
    if (recipe.op == FOLD_SUM)
        gather_block(recipe, FOLD_SUM, fold, at, results);
    else if (recipe.op == FOLD_PROD)
        gather_block(recipe, FOLD_PROD, fold, at, results);
    else if (recipe.op == FOLD_MAX)
        gather_block(recipe, FOLD_MAX, fold, at, results);
    else if (recipe.op == FOLD_MIN)
        gather_block(recipe, FOLD_MIN, fold, at, results);
    else if (recipe.op == FOLD_AVG && is_unwidened_integer(recipe))
        gather_block(recipe, FOLD_AVG, fold, at, results);
    else if (recipe.op == FOLD_BAND && is_integer(recipe.to))
        gather_block(recipe, FOLD_BAND, fold, at, results);
    else if (recipe.op == FOLD_BOR && is_integer(recipe.to))
        gather_block(recipe, FOLD_BOR, fold, at, results);
    else if (is_integer(recipe.to))
        gather_block(recipe, FOLD_BXOR, fold, at, results);

    if (may_have_overflowed(recipe, fold, results, BLOCK_VECTORS)) {
        fold_widely(recipe, fold, at, BLOCK_BYTES);
        return;
    }
    if (fold.divisor > 1) {
        UNROLLED
        for (int v = 0; v < BLOCK_VECTORS; v++)
            results[v] = simd_divide(recipe.to, results[v], fold.divisor);
    }

    vector block[BLOCK_VECTORS];
    UNROLLED
    for (int v = 0; v < BLOCK_VECTORS; v++)
        block[v] = simd_encode(recipe.to, results[v]);
    for (int t = 0; t < fold.streamed; t++)
        stream_block(fold.targets[t] + at, block);
    for (int t = fold.streamed; t < fold.target_count; t++)
        store_block(fold.targets[t] + at, block);
}

/* A core reads far memory fastest from four places at once, so a long fold of few sources advances
 * through several parts together. Returns how far it got. */
INLINE size_t fold_blocks(struct recipe recipe, struct fold fold, size_t at, size_t end)
{
    size_t blocks = (end - at) / BLOCK_BYTES;
    size_t parts = end - at >= SPLIT_BYTES ? MAX(PLACES_READ / fold.source_count, 1) : 1;
    /* An odd length keeps the parts in different cache sets. */
    size_t part = (parts > 1 ? (blocks / parts - 1) | 1 : blocks) * BLOCK_BYTES;
    int flip = fold.streams_half && parts > 1 ? fold.streamed : 0;

    for (size_t done = 0; done < part; done += BLOCK_BYTES) {
        for (size_t block = at + done; block < at + parts * part; block += part) {
            fold_block(recipe, fold, block);
            fold.streamed ^= flip;
        }
    }
    return at + parts * part;
}

/* `fold` is a copy, so that the stores to the targets cannot be taken to change it. */
INLINE void fold_all(struct recipe recipe, struct fold fold)
{
    size_t end = fold.bytes * growth(recipe);
    size_t at = 0, stop = end < BLOCK_BYTES ? end : 0;
    if (end >= LARGE_BYTES && fold.target_count > 0)
        stop = -(uintptr_t)fold.targets[0] % CACHE_LINE;
    else
        fold.streamed = 0;

    /* A loop, so that the head and the tail share their code. */
    for (;; stop = end) {
        fold_pieces(recipe, fold, at, stop);
        if (stop == end)
            break;
        for (at = stop; end - at >= BLOCK_BYTES;)
            at = fold_blocks(recipe, fold, at, end);
        if (fold.streamed)
            vector_finish_streaming();
    }
}

/* The product of two narrow floats is out of FP32's range only if the result is. */
INLINE bool needs_wide_fold(struct recipe recipe, const struct fold *fold)
{
    if (recipe.op == FOLD_PROD)
        return !is_integer(recipe.to) && !is_float(recipe.from) && fold->source_count > 2;
    return recipe.op == FOLD_AVG && is_unwidened_integer(recipe) &&
           (fold->source_count != 2 || fold->divisor != 2);
}

INLINE void fold_any_shape(struct recipe recipe, struct fold fold)
{
    if (recipe.op != FOLD_AVG)
        fold.divisor = 1;
    if (needs_wide_fold(recipe, &fold)) {
        fold_widely(recipe, fold, 0, fold.bytes * growth(recipe));
        return;
    }
    if (is_unwidened_integer(recipe))
        fold.divisor = 1; /* the mean of two is one operation */
    else if (recipe.op == FOLD_AVG)
        recipe.op = FOLD_SUM;
    fold_all(recipe, fold);
}

INLINE bool is_common_shape(const struct fold *fold, int source_count)
{
    return fold->source_count == source_count &&
           (fold->target_count == 1 || fold->target_count == 2);
}

/* With constant counts the loops over operands vanish, and the addresses stay in registers. */
INLINE void fold_common_shape(struct recipe recipe, const struct fold *fold, int source_count)
{
    const char *sources[] = {fold->sources[0], fold->sources[source_count - 1]};
    char *targets[] = {fold->targets[0], fold->targets[fold->target_count - 1]};
    if (fold->streamed)
        fold_all(recipe, (struct fold){sources, targets, source_count, fold->target_count,
                                       fold->streamed, 1, fold->bytes, fold->streams_half});
    else if (fold->target_count == 1)
        fold_all(recipe, (struct fold){sources, targets, source_count, 1, 0, 1, fold->bytes});
    else
        fold_all(recipe, (struct fold){sources, targets, source_count, 2, 0, 1, fold->bytes});
}

/* A scalar or two: setting up the loops over pieces and blocks would be most of the work. */
INLINE bool fold_one_word(struct recipe recipe, struct fold fold)
{
    fold.divisor = 1;
    if (fold.bytes == 8)
        fold_piece(recipe, fold, 0, 8);
    else if (fold.bytes == 4)
        fold_piece(recipe, fold, 0, 4);
    return fold.bytes == 8 || fold.bytes == 4;
}

#define RECIPE(from, to, op) ((struct recipe){HCCL_DATA_TYPE_##from, HCCL_DATA_TYPE_##to, op})

#define DEFINE_KERNEL(from, to, op)                                                                \
    static void fold_##from##_##to##_##op(const struct fold *fold)                                 \
    {                                                                                              \
        if (FOLD_##op == FOLD_SUM && HCCL_DATA_TYPE_##from == HCCL_DATA_TYPE_##to &&               \
            fold_one_word(RECIPE(from, to, FOLD_SUM), *fold))                                      \
            return;                                                                                \
        if (FOLD_##op == FOLD_SUM && HCCL_DATA_TYPE_##from == HCCL_DATA_TYPE_##to &&               \
            is_common_shape(fold, 2))                                                              \
            add_pair_##from##_##to(fold);                                                          \
        else                                                                                       \
            fold_##from##_##to(fold, FOLD_##op);                                                   \
    }

/* A type's operators share their code, which keeps the build short; only the sum of a pair, the
 * step of every ring and tree, has its own. */
#define DEFINE_TYPE(from, to, OPERATORS)                                                           \
    OUTLINE void fold_##from##_##to(const struct fold *fold, enum fold_operator op)                \
    {                                                                                              \
        fold_any_shape(RECIPE(from, to, op), *fold);                                               \
    }                                                                                              \
    OUTLINE void add_pair_##from##_##to(const struct fold *fold)                                   \
    {                                                                                              \
        fold_common_shape(RECIPE(from, to, FOLD_SUM), fold, 2);                                    \
    }                                                                                              \
    OPERATORS(DEFINE_KERNEL, from, to)

#define LIST_KERNEL(from, to, op)                                                                  \
    [HCCL_DATA_TYPE_##from != HCCL_DATA_TYPE_##to][HCCL_DATA_TYPE_##from][FOLD_##op] =             \
        fold_##from##_##to##_##op,
#define LIST_TYPE(from, to, OPERATORS) OPERATORS(LIST_KERNEL, from, to)

/* clang-format off */
#define FLOAT(X, a, b)   X(a, b, SUM) X(a, b, PROD) X(a, b, MAX) X(a, b, MIN) X(a, b, AVG)
#define INTEGER(X, a, b) FLOAT(X, a, b) X(a, b, BAND) X(a, b, BOR) X(a, b, BXOR)

#define TYPES(X)                                                                                   \
    X(INT8, INT8, INTEGER)   X(UINT8, UINT8, INTEGER)   X(FP16, FP16, FLOAT)                       \
    X(INT16, INT16, INTEGER) X(UINT16, UINT16, INTEGER) X(BFP16, BFP16, FLOAT)                     \
    X(INT32, INT32, INTEGER) X(UINT32, UINT32, INTEGER) X(FP32, FP32, FLOAT)                       \
    X(INT64, INT64, INTEGER) X(UINT64, UINT64, INTEGER) X(FP64, FP64, FLOAT)                       \
    X(FP16, FP32, FLOAT)     X(FP8E4M3, FP32, FLOAT)    X(INT8, INT32, INTEGER)                    \
    X(BFP16, FP32, FLOAT)    X(FP8E5M2, FP32, FLOAT)

#define KERNEL_TABLE                                                                               \
    {TYPES(LIST_TYPE) [0][HCCL_DATA_TYPE_UINT8][FOLD_COPY] = copy,                                 \
                      [0][HCCL_DATA_TYPE_UINT8][FOLD_WIDE] = fold_wide}
/* clang-format on */

TYPES(DEFINE_TYPE)

/* A copy is the sum of one source. */
OUTLINE void copy_common_shape(const struct fold *fold)
{
    fold_common_shape(RECIPE(UINT8, UINT8, FOLD_SUM), fold, 1);
}

static void copy(const struct fold *fold)
{
    if (fold_one_word(RECIPE(UINT8, UINT8, FOLD_SUM), *fold))
        return;
    if (is_common_shape(fold, 1))
        copy_common_shape(fold);
    else
        fold_UINT8_UINT8(fold, FOLD_SUM);
}

#endif
