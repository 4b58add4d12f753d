/* This file converts between a tile and INT8 with a scale, the smaller of the compressed formats.
 * An element is its code, from -126 to 126, times a step: the least that the header can state and
 * that lets the codes reach the tile's largest finite element.
 *
 * A layer of tiny gradients can end in the same tile in which one of large gradients begins. So the
 * elements at one edge of a tile may have a finer step:
 *
 *     | header | edge: step / 2^shift | the rest: step |
 *
 * A tile is rare if FP32 cannot do its arithmetic, or if it has an infinity or a NaN, which get the
 * three codes that are left. The loops for all other tiles are left to the compiler to vectorise.
 */
#ifndef COLLECTIVES_FOLD_SCALED_INT8_H
#define COLLECTIVES_FOLD_SCALED_INT8_H

#include <math.h>
#include <stdlib.h>

#include "collectives/fold/format.h"
#include "collectives/fold/vector.h"

struct scale {
    uint16_t step; /* | is rare: 1 | exponent, biased by 255: 9 | fraction: 6 | */
    int8_t edge;   /* so many first elements, or if negative last ones */
    uint8_t shift;
};

_Static_assert(sizeof(struct scale) == FORMAT_SCALE_BYTES, "it is the header");

enum { LARGEST_CODE = 126, INFINITE_CODE = 127, NAN_CODE = -128, RARE_TILE = 0x8000 };
enum { STEP_FRACTION_BITS = 6, MIN_EDGE_SHIFT = 4, MIN_EDGE_WORTH = 48 };

/* How a step lies in the bits of a double. */
enum { STEP_PLACE = 52 - STEP_FRACTION_BITS, STEP_REBIAS = (1023 - 255) << STEP_FRACTION_BITS };

/* Between these, a step and its inverse are normal numbers, and no code overflows. */
#define LEAST_USUAL 0x1p-100F
#define GREATEST_USUAL 0x1p127F

INLINE uint16_t step_for(double largest)
{
    uint64_t bits = BITS_AS(uint64_t, largest * (1.0 / LARGEST_CODE));

    return (uint16_t)(divide_up(bits, UINT64_C(1) << STEP_PLACE) - STEP_REBIAS);
}

INLINE double step_value(uint16_t step, int shift)
{
    uint64_t bits = (step & ~RARE_TILE) + STEP_REBIAS - (shift << STEP_FRACTION_BITS);

    return BITS_AS(double, bits << STEP_PLACE);
}

/* ---- Rare tiles ---- */

INLINE double full_value(const any_float *values, uint64_t scaled, int i)
{
    return scaled >> i & 1 ? values[i] * FORMAT_RANGE_SCALE : values[i];
}

OUTLINE struct scale encode_rare_tile(const any_float *values, uint64_t scaled, int8_t *codes)
{
    double largest = 0x1p-149;

    for (int i = 0; i < FORMAT_TILE; i++)
        if (isfinite(values[i]))
            largest = MAX(largest, fabs(full_value(values, scaled, i)));

    uint16_t step = step_for(largest);
    for (int i = 0; i < FORMAT_TILE; i++) {
        double code = round(full_value(values, scaled, i) / step_value(step, 0));

        codes[i] = (int8_t)(isnan(code) ? NAN_CODE : CLAMP(code, -INFINITE_CODE, INFINITE_CODE));
    }
    return (struct scale){step | RARE_TILE};
}

/* Returns the range bits. A NaN is all ones, as everywhere. */
OUTLINE uint64_t decode_rare_tile(uint16_t step, const int8_t *codes, any_float *values)
{
    uint64_t scaled = 0;

    for (int i = 0; i < FORMAT_TILE; i++) {
        double value = codes[i] * step_value(step, 0);
        bool is_too_large = fabs(value) >= 0x1p128;

        if (abs(codes[i]) > LARGEST_CODE) {
            values[i] = codes[i] == NAN_CODE ? BITS_AS(float, -1) : copysignf(INFINITY, codes[i]);
            continue;
        }
        values[i] = (float)(is_too_large ? value / FORMAT_RANGE_SCALE : value);
        scaled |= (uint64_t)is_too_large << i;
    }
    return scaled;
}

/* ---- All others ---- */

/* What encoding must know of a tile beforehand. The step is of no use for a rare one. */
struct gauge {
    int32_t largest; /* as from size_bits */
    uint16_t step;
    float inverse; /* of the step */
};

/* An edge is the better, the longer and finer it is, and the more the sizes jump at its end.
 * `inward` is 1 or -1. The search stops at the largest element, if not before. */
INLINE void try_edges(const any_float *outermost, int inward, int32_t largest, int *best,
                      struct scale *scale)
{
    int32_t largest_at_edge = size_bits(*outermost);
    int shift = (largest - largest_at_edge) >> 23;

    /* This only saves time: one small element is common, and is seldom worth an edge. */
    if ((shift * shift < MIN_EDGE_WORTH) &
        ((largest - size_bits(outermost[inward])) >> 23 < MIN_EDGE_SHIFT))
        return;
    for (int count = 1; shift >= MIN_EDGE_SHIFT; count++) {
        int32_t with_next = MAX(largest_at_edge, size_bits(outermost[(ptrdiff_t)count * inward]));
        int next_shift = (largest - with_next) >> 23;
        int worth = count * shift * (shift - next_shift);

        if (largest_at_edge && worth > *best) {
            *best = worth;
            *scale = (struct scale){scale->step, (int8_t)(count * inward), shift};
        }
        largest_at_edge = with_next;
        shift = next_shift;
    }
}

INLINE int edge_start(struct scale scale)
{
    return scale.edge < 0 ? FORMAT_TILE + scale.edge : 0;
}

/* The nearest, whatever the program's rounding mode. */
INLINE int8_t code_for(float steps)
{
    return (int8_t)(int32_t)(steps + copysignf(0.5F, steps));
}

INLINE struct scale encode_usual_tile(const any_float *restrict values, struct gauge gauge,
                                      int8_t *restrict codes)
{
    struct scale scale = {gauge.step};
    int best = MIN_EDGE_WORTH - 1;

    for (int i = 0; i < FORMAT_TILE; i++)
        codes[i] = code_for(values[i] * gauge.inverse);
    try_edges(values, 1, gauge.largest, &best, &scale);
    try_edges(values + FORMAT_TILE - 1, -1, gauge.largest, &best, &scale);
    for (int i = edge_start(scale), end = i + abs(scale.edge); i < end; i++)
        codes[i] = code_for((float)(values[i] / step_value(scale.step, scale.shift)));
    return scale;
}

INLINE struct gauge gauge_tile(const any_float *values)
{
    int32_t largest = 0;

#pragma GCC unroll 8
    for (int i = 0; i < FORMAT_TILE; i++)
        largest = MAX(largest, size_bits(values[i]));

    uint16_t step =
        step_for(BITS_AS(float, CLAMP(largest, size_bits(LEAST_USUAL), size_bits(GREATEST_USUAL))));
    return (struct gauge){largest, step, 1 / (float)step_value(step, 0)};
}

INLINE void encode_gauged_tile(struct gauge gauge, const any_float *values, uint64_t scaled,
                               char *to)
{
    int8_t *codes = (int8_t *)to + sizeof(struct scale);
    struct scale scale = {0};

    if (!scaled && gauge.largest >= size_bits(LEAST_USUAL) &&
        gauge.largest <= size_bits(GREATEST_USUAL))
        scale = encode_usual_tile(values, gauge, codes);
    else if (gauge.largest)
        scale = encode_rare_tile(values, scaled, codes);
    else
        memset(codes, 0, FORMAT_TILE);
    memcpy(to, &scale, sizeof(scale));
}

INLINE void encode_scaled_int8(const any_float *values, uint64_t scaled, char *to)
{
    encode_gauged_tile(gauge_tile(values), values, scaled, to);
}

/* A step takes long to work out, so the next tile's is under way while this one is encoded. */
INLINE void encode_scaled_int8_tiles(const any_float *values, size_t tiles, char *to)
{
    struct gauge next = gauge_tile(values);

    for (; tiles--; values += FORMAT_TILE, to += sizeof(struct scale) + FORMAT_TILE) {
        struct gauge gauge = next;

        next = gauge_tile(tiles ? values + FORMAT_TILE : values);
        encode_gauged_tile(gauge, values, 0, to);
    }
}

/* Returns the range bits. */
INLINE uint64_t decode_scaled_int8(const char *restrict from, any_float *restrict values)
{
    const int8_t *codes = (const int8_t *)from + sizeof(struct scale);
    struct scale scale;

    memcpy(&scale, from, sizeof(scale));
    if (scale.step & RARE_TILE)
        return decode_rare_tile(scale.step, codes, values);

    float step = (float)step_value(scale.step, 0);
    for (int i = 0; i < FORMAT_TILE; i++)
        values[i] = (float)codes[i] * step;
    for (int i = edge_start(scale), end = i + abs(scale.edge); i < end; i++)
        values[i] = (float)(codes[i] * step_value(scale.step, scale.shift));
    return 0;
}

#endif
