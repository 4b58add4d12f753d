/* This file converts between a tile and INT8 with a scale, the smaller of the compressed formats.
 * An element is its code, from -126 to 126, times the tile's step. The step is the least that the
 * 16-bit header can state and that lets the codes reach the largest finite element:
 *
 *     | is rare: 1 | exponent, biased by 255: 9 | fraction: 6 |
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

enum { LARGEST_CODE = 126, INFINITE_CODE = 127, NAN_CODE = -128, RARE_TILE = 0x8000 };

/* How a header lies in the bits of a double. */
enum { STEP_SHIFT = 52 - 6, STEP_REBIAS = (1023 - 255) << 6 };

/* Between these, a step and its inverse are normal numbers, and no code overflows. */
#define LEAST_USUAL 0x1p-100F
#define GREATEST_USUAL 0x1p127F

#define BITS_AS(type, value)                                                                       \
    ((union {                                                                                      \
         __typeof__(value) from;                                                                   \
         type to;                                                                                  \
     }){value}                                                                                     \
         .to)

INLINE uint16_t header_for(double largest)
{
    uint64_t bits = BITS_AS(uint64_t, largest * (1.0 / LARGEST_CODE));

    return (uint16_t)(divide_up(bits, UINT64_C(1) << STEP_SHIFT) - STEP_REBIAS);
}

INLINE double step_of(uint16_t header)
{
    return BITS_AS(double, (uint64_t)((header & ~RARE_TILE) + STEP_REBIAS) << STEP_SHIFT);
}

INLINE double full_value(const float *values, uint64_t scaled, int i)
{
    return scaled >> i & 1 ? values[i] * FORMAT_RANGE_SCALE : values[i];
}

OUTLINE uint16_t encode_rare_tile(const float *values, uint64_t scaled, int8_t *codes)
{
    double largest = 0x1p-149;

    for (int i = 0; i < FORMAT_TILE; i++)
        if (isfinite(values[i]))
            largest = MAX(largest, fabs(full_value(values, scaled, i)));

    uint16_t header = header_for(largest);
    for (int i = 0; i < FORMAT_TILE; i++)
        codes[i] =
            (int8_t)(isnan(values[i])   ? NAN_CODE
                     : isinf(values[i]) ? copysign(INFINITE_CODE, values[i])
                                        : rint(full_value(values, scaled, i) / step_of(header)));
    return header | RARE_TILE;
}

/* Returns the range bits. */
OUTLINE uint64_t decode_rare_tile(uint16_t header, const int8_t *codes, float *values)
{
    uint64_t scaled = 0;

    for (int i = 0; i < FORMAT_TILE; i++) {
        double value = codes[i] * step_of(header);
        bool is_too_large = fabs(value) >= 0x1p128;

        if (abs(codes[i]) > LARGEST_CODE) {
            values[i] = codes[i] == NAN_CODE ? NAN : copysignf(INFINITY, codes[i]);
            continue;
        }
        values[i] = (float)(is_too_large ? value / FORMAT_RANGE_SCALE : value);
        scaled |= (uint64_t)is_too_large << i;
    }
    return scaled;
}

/* Adding this leaves the nearest integer in a float's lowest bits. */
#define ROUNDER 0x1.8p23F

INLINE void encode_scaled_int8(const float *restrict values, uint64_t scaled, char *restrict to)
{
    int8_t *codes = (int8_t *)to + sizeof(uint16_t);
    int32_t largest_bits = 0; /* sizes are in the order of their bits, with NaN last */
    uint16_t header;

    for (int i = 0; i < FORMAT_TILE; i++)
        largest_bits = MAX(largest_bits, BITS_AS(int32_t, values[i]) & INT32_MAX);

    float largest = largest_bits ? BITS_AS(float, largest_bits) : 1;
    if (!scaled && largest >= LEAST_USUAL && largest <= GREATEST_USUAL) {
        header = header_for(largest);
        float inverse = 1 / (float)step_of(header);
        for (int i = 0; i < FORMAT_TILE; i++)
            codes[i] = (int8_t)BITS_AS(int32_t, values[i] * inverse + ROUNDER);
    } else {
        header = encode_rare_tile(values, scaled, codes);
    }
    memcpy(to, &header, sizeof(header));
}

/* Returns the range bits. */
INLINE uint64_t decode_scaled_int8(const char *restrict from, float *restrict values)
{
    const int8_t *codes = (const int8_t *)from + sizeof(uint16_t);
    uint16_t header = (uint16_t)vector_read_word(from, sizeof(header));

    if (header & RARE_TILE)
        return decode_rare_tile(header, codes, values);

    float step = (float)step_of(header);
    for (int i = 0; i < FORMAT_TILE; i++)
        values[i] = (float)codes[i] * step;
    return 0;
}

#endif
