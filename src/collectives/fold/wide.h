/* The wide fold reads and writes any of a reduction's formats, and never runs out of range. It
 * works a tile at a time, and like kernels.h is compiled for each instruction set.
 *
 * Floating-point sums and products are those of FP32, or of FP64 for that type, as if the exponent
 * had no limit. So where the plain kernels stay in range, they give the same bits. */
#ifndef COLLECTIVES_FOLD_WIDE_H
#define COLLECTIVES_FOLD_WIDE_H

#include "collectives/fold/tile.h"

enum { MAX_TILE_BYTES = FORMAT_TILE * sizeof(__int128) };

/* The elements of a fold that one tile covers. */
struct tile_range {
    const struct wide_fold *wide;
    size_t first;
    size_t count;
    char *padded; /* room for a source's short tile */
};

/* Folds the range into a whole tile of the result's format. */
typedef void tile_fold(const struct tile_range *range, char *to);

INLINE struct wire_format source_format(const struct tile_range *range, int source)
{
    return range->wide->formats[MIN(source, range->wide->format_count - 1)];
}

/* Always a whole tile: a short one is padded with zeros. */
INLINE const char *source_tile(const struct tile_range *range, int source)
{
    struct wire_format format = source_format(range, source);
    const char *from = range->wide->fold.sources[source] + format_bytes(format, range->first);

    if (range->count == FORMAT_TILE)
        return from;
    memset(range->padded, 0, format_bytes(format, FORMAT_TILE));
    return memcpy(range->padded, from, format_bytes(format, range->count));
}

/* ---- Floating-point sums ---- */

struct ranged {
    double value;
    bool scaled;
};

INLINE struct ranged ranged_at(HcclDataType type, const struct tile *tile, int i)
{
    return (struct ranged){type == HCCL_DATA_TYPE_FP64 ? tile->doubles[i] : tile->singles[i],
                           tile->scaled >> i & 1};
}

INLINE double round_to(HcclDataType type, double value)
{
    return type == HCCL_DATA_TYPE_FP64 ? value : (float)value;
}

/* Scaling loses bits only of a term that is far too small to change the other. */
INLINE struct ranged add_ranged(HcclDataType type, struct ranged a, struct ranged b)
{
    double sum = round_to(type, a.value + b.value);

    if (!a.scaled && !b.scaled && isfinite(sum))
        return (struct ranged){sum};
    sum = round_to(type, (a.scaled ? a.value : a.value / FORMAT_RANGE_SCALE) +
                             (b.scaled ? b.value : b.value / FORMAT_RANGE_SCALE));
    double unscaled = round_to(type, sum * FORMAT_RANGE_SCALE);
    bool overflows = isfinite(sum) && !isfinite(unscaled);
    return (struct ranged){overflows ? sum : unscaled, overflows};
}

OUTLINE void add_each_element(HcclDataType type, struct tile *sum, const struct tile *next)
{
    uint64_t scaled = 0;

    for (int i = 0; i < FORMAT_TILE; i++) {
        struct ranged result = add_ranged(type, ranged_at(type, sum, i), ranged_at(type, next, i));

        if (type == HCCL_DATA_TYPE_FP64)
            sum->doubles[i] = result.value;
        else
            sum->singles[i] = (float)result.value;
        scaled |= (uint64_t)result.scaled << i;
    }
    sum->scaled = scaled;
}

INLINE void add_tile(HcclDataType type, int vectors, struct tile *sum, const struct tile *next)
{
    vector total = {0};

    for (int v = 0; v < vectors; v++)
        total = combine(type, FOLD_SUM, total,
                        combine(type, FOLD_SUM, sum->vectors[v], next->vectors[v]));
    if (sum->scaled || next->scaled || any_not_finite(type, total)) {
        add_each_element(type, sum, next);
        return;
    }
    for (int v = 0; v < vectors; v++)
        sum->vectors[v] = combine(type, FOLD_SUM, sum->vectors[v], next->vectors[v]);
}

INLINE void sum_floats(HcclDataType type, int vectors, const struct tile_range *range, char *to)
{
    const struct fold *fold = &range->wide->fold;
    struct tile sum, next;

    tile_read(source_format(range, 0), source_tile(range, 0), &sum);
    for (int s = 1; s < fold->source_count; s++) {
        tile_read(source_format(range, s), source_tile(range, s), &next);
        add_tile(type, vectors, &sum, &next);
    }
    for (int v = 0; fold->divisor > 1 && v < vectors; v++)
        sum.vectors[v] = simd_divide(type, (struct partial){sum.vectors[v]}, fold->divisor).first;
    tile_write(range->wide->result, &sum, to);
}

static void sum_singles(const struct tile_range *range, char *to)
{
    sum_floats(HCCL_DATA_TYPE_FP32, SINGLE_VECTORS, range, to);
}

static void sum_doubles(const struct tile_range *range, char *to)
{
    sum_floats(HCCL_DATA_TYPE_FP64, DOUBLE_VECTORS, range, to);
}

/* ---- Floating-point products ---- */

/* A significand is between 1 and 2 in size, or else is zero, infinite or NaN. */
struct factors {
    vector significands;
    i32_vector exponents;
};

INLINE struct factors normalise(vector bits, i32_vector exponents)
{
    vector subnormal = (vector)((bits & 0x7f800000) == 0);

    bits = vector_select(subnormal, (vector)((f32_vector)bits * 0x1p32F), bits);
    i32_vector field = (i32_vector)(bits >> 23 & 0xff);
    i32_vector shift = (field - 127) & (field != 0) & (field != 0xff);
    return (struct factors){bits - ((vector)shift << 23),
                            exponents + shift - (i32_vector)(subnormal & 32)};
}

static void read_factors(struct wire_format format, const char *from, struct factors *factors)
{
    struct tile tile;
    u64_elements pairs;

    if (format.encoding != ENCODING_EXPONENT) {
        tile_read(format, from, &tile);
        for (int v = 0; v < SINGLE_VECTORS; v++)
            factors[v] = normalise(tile.vectors[v], (i32_vector){0});
        return;
    }
    for (int v = 0; v < SINGLE_VECTORS; v++) {
        memcpy(&pairs, from + v * sizeof(pairs), sizeof(pairs));
        factors[v] = (struct factors){__builtin_convertvector(pairs, vector),
                                      __builtin_convertvector(pairs >> 32, i32_vector)};
    }
}

/* The power of two is applied in halves, as FP32 may not hold it whole. */
INLINE vector apply_exponents(struct factors factors)
{
    i32_vector exponents = factors.exponents;
    vector limited = vector_select(
        (vector)(exponents < -252), (vector){0} - 252,
        vector_select((vector)(exponents > 254), (vector){0} + 254, (vector)exponents));
    vector half = (vector)((i32_vector)limited >> 1);

    return (vector)((f32_vector)factors.significands * (f32_vector)((half + 127) << 23) *
                    (f32_vector)((limited - half + 127) << 23));
}

static void write_factors(struct wire_format format, const struct factors *factors, char *to)
{
    struct tile tile;

    if (format.encoding != ENCODING_EXPONENT) {
        for (int v = 0; v < SINGLE_VECTORS; v++)
            tile.vectors[v] = apply_exponents(factors[v]);
        tile.scaled = 0;
        tile_write(format, &tile, to);
        return;
    }
    for (int v = 0; v < SINGLE_VECTORS; v++) {
        u64_elements pairs = __builtin_convertvector(factors[v].significands, u64_elements) |
                             __builtin_convertvector((vector)factors[v].exponents, u64_elements)
                                 << 32;

        memcpy(to + v * sizeof(pairs), &pairs, sizeof(pairs));
    }
}

static void multiply_singles(const struct tile_range *range, char *to)
{
    struct factors product[SINGLE_VECTORS], next[SINGLE_VECTORS];

    read_factors(source_format(range, 0), source_tile(range, 0), product);
    for (int s = 1; s < range->wide->fold.source_count; s++) {
        read_factors(source_format(range, s), source_tile(range, s), next);
        for (int v = 0; v < SINGLE_VECTORS; v++)
            product[v] =
                normalise(IN_VECTORS(f32_vector, product[v].significands, *, next[v].significands),
                          product[v].exponents + next[v].exponents);
    }
    write_factors(range->wide->result, product, to);
}

/* ---- Integer means ---- */

/* These loops are left to the compiler to vectorise. `sum_t` holds any job's sum exactly, and is
 * the partial format. Dividing in `quotient_t` never rounds up to the next integer. */
#define DEFINE_MEAN(name, element_t, sum_t, quotient_t)                                            \
    static void mean_##name(const struct tile_range *range, char *to)                              \
    {                                                                                              \
        const struct fold *fold = &range->wide->fold;                                              \
        sum_t sums[FORMAT_TILE];                                                                   \
        element_t means[FORMAT_TILE];                                                              \
                                                                                                   \
        ADD_SOURCE(sums, range, 0, element_t, sum_t);                                              \
        for (int s = 1; s < fold->source_count; s++)                                               \
            ADD_SOURCE(sums, range, s, element_t, sum_t);                                          \
        if (range->wide->result.element_bytes == sizeof(sum_t)) {                                  \
            memcpy(to, sums, sizeof(sums));                                                        \
            return;                                                                                \
        }                                                                                          \
        for (int i = 0; i < FORMAT_TILE; i++)                                                      \
            means[i] = (element_t)((quotient_t)sums[i] / (quotient_t)fold->divisor);               \
        memcpy(to, means, sizeof(means));                                                          \
    }

/* The first source starts the sums, which is quicker than clearing them. */
#define ADD_SOURCE(sums, range, source, element_t, sum_t)                                          \
    do {                                                                                           \
        typedef __typeof__(element_t) __attribute__((aligned(1), may_alias)) input;                \
        typedef __typeof__(sum_t) __attribute__((aligned(1), may_alias)) partial_sum;              \
        const char *from = source_tile(range, source);                                             \
                                                                                                   \
        if (source_format(range, source).element_bytes == sizeof(sum_t))                           \
            for (int i = 0; i < FORMAT_TILE; i++)                                                  \
                (sums)[i] = ((source) ? (sums)[i] : 0) + ((const partial_sum *)from)[i];           \
        else                                                                                       \
            for (int i = 0; i < FORMAT_TILE; i++)                                                  \
                (sums)[i] = ((source) ? (sums)[i] : 0) + ((const input *)from)[i];                 \
    } while (0)

DEFINE_MEAN(INT8, int8_t, int32_t, float)
DEFINE_MEAN(UINT8, uint8_t, int32_t, float)
DEFINE_MEAN(INT16, int16_t, int32_t, double)
DEFINE_MEAN(UINT16, uint16_t, int32_t, double)
DEFINE_MEAN(INT32, int32_t, double, double)
DEFINE_MEAN(UINT32, uint32_t, double, double)
DEFINE_MEAN(INT64, int64_t, __int128, __int128)
DEFINE_MEAN(UINT64, uint64_t, __int128, __int128)

/* ---- Conversions. Most of a compressed call's work only converts from FP32 or back. ---- */

INLINE bool is_plain_fp32(struct wire_format format)
{
    return format.type == HCCL_DATA_TYPE_FP32 && format.encoding == ENCODING_PLAIN;
}

/* Gives how many tiles it has done, which may be none. */
static size_t convert_tiles(struct wire_format given, const char *from, struct wire_format wanted,
                            char *to, size_t tiles)
{
    size_t from_step = format_bytes(given, FORMAT_TILE);
    size_t to_step = format_bytes(wanted, FORMAT_TILE);
    size_t done = 0;

    if (is_plain_fp32(given) && wanted.encoding == ENCODING_SCALE && tiles) {
        encode_scaled_int8_tiles((const any_float *)from, tiles, to);
        return tiles;
    }
    if (is_plain_fp32(given) && wanted.encoding == ENCODING_CLAMPED)
        for (; done < tiles; done++, from += from_step, to += to_step)
            encode_bfp16_tile((const any_float *)from, true, to);
    else if (is_plain_fp32(wanted) && given.encoding == ENCODING_CLAMPED)
        for (; done < tiles; done++, from += from_step, to += to_step)
            decode_bfp16_tile(from, (any_float *)to);
    else if (is_plain_fp32(wanted) && given.encoding == ENCODING_SCALE)
        while (done < tiles && !decode_scaled_int8(from, (any_float *)to))
            done++, from += from_step, to += to_step;
    return done;
}

/* Gives the first element that it has left for a fold. */
INLINE size_t convert(const struct wide_fold *wide)
{
    const struct fold *fold = &wide->fold;

    if (fold->source_count != 1 || fold->divisor != 1 || !fold->target_count)
        return 0;

    size_t count = FORMAT_TILE * convert_tiles(*wide->formats, *fold->sources, wide->result,
                                               *fold->targets, wide->count / FORMAT_TILE);
    for (int t = 1; t < fold->target_count; t++)
        memcpy(fold->targets[t], *fold->targets, format_bytes(wide->result, count));
    return count;
}

/* ---- The whole fold ---- */

static tile_fold *choose_tile_fold(const struct wide_fold *wide)
{
    static tile_fold *const sums[FOLD_TYPES] = {
        [HCCL_DATA_TYPE_INT8] = mean_INT8,   [HCCL_DATA_TYPE_UINT8] = mean_UINT8,
        [HCCL_DATA_TYPE_INT16] = mean_INT16, [HCCL_DATA_TYPE_UINT16] = mean_UINT16,
        [HCCL_DATA_TYPE_INT32] = mean_INT32, [HCCL_DATA_TYPE_UINT32] = mean_UINT32,
        [HCCL_DATA_TYPE_INT64] = mean_INT64, [HCCL_DATA_TYPE_UINT64] = mean_UINT64,
        [HCCL_DATA_TYPE_FP16] = sum_singles, [HCCL_DATA_TYPE_BFP16] = sum_singles,
        [HCCL_DATA_TYPE_FP32] = sum_singles, [HCCL_DATA_TYPE_FP64] = sum_doubles};

    return wide->multiplies ? multiply_singles : sums[wide->type];
}

/* Elements `first` to `end` - 1. Formats with headers must start at a tile. A tile is read from
 * every source before it is written, so the first target can take it directly. */
OUTLINE void fold_wide_range(const struct wide_fold *wide, size_t first, size_t end)
{
    _Alignas(VECTOR_BYTES) char padded[MAX_TILE_BYTES], short_result[MAX_TILE_BYTES];
    tile_fold *fold_tile = choose_tile_fold(wide);
    char *const *targets = wide->fold.targets;

    for (; first < end && wide->fold.target_count; first += FORMAT_TILE) {
        struct tile_range range = {wide, first, MIN(end - first, (size_t)FORMAT_TILE), padded};
        size_t at = format_bytes(wide->result, first);
        bool whole = range.count == FORMAT_TILE;
        char *result = whole ? targets[0] + at : short_result;

        fold_tile(&range, result);
        for (int t = whole; t < wide->fold.target_count; t++)
            memcpy(targets[t] + at, result, format_bytes(wide->result, range.count));
    }
}

static void fold_wide(const struct fold *fold)
{
    const struct wide_fold *wide = (const struct wide_fold *)fold;

    fold_wide_range(wide, convert(wide), wide->count);
}

#endif
