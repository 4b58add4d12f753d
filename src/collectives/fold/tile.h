/* A tile holds FORMAT_TILE floating-point numbers while a wide fold works on them. This file reads
 * tiles from every floating-point format, and writes them to it. */
#ifndef COLLECTIVES_FOLD_TILE_H
#define COLLECTIVES_FOLD_TILE_H

#include <math.h>

#include "collectives/fold/scaled_int8.h"
#include "collectives/fold/simd.h"

enum {
    SINGLE_VECTORS = FORMAT_TILE * sizeof(float) / VECTOR_BYTES,
    DOUBLE_VECTORS = 2 * SINGLE_VECTORS
};

#define LARGEST_BFP16 0x1.fep127F

/* FP64 is held as it is, and every other type as FP32. */
struct tile {
    union {
        vector vectors[DOUBLE_VECTORS];
        float singles[FORMAT_TILE];
        double doubles[FORMAT_TILE];
    };
    uint64_t scaled; /* the range bits */
};

INLINE void widen_tile(HcclDataType type, const char *from, struct tile *tile)
{
    for (int v = 0; v < SINGLE_VECTORS; v++)
        tile->vectors[v] = widen(type, from + v * VECTOR_BYTES / 4 * simd_element_bytes(type));
}

/* A NaN of all ones stays so. */
INLINE void decode_bfp16_tile(const char *restrict from, any_float *restrict values)
{
    for (int i = 0; i < FORMAT_TILE; i++) {
        uint32_t half = ((const any_half *)from)[i];

        values[i] = BITS_AS(float, half << 16 | -(uint32_t)(half == UINT16_MAX));
    }
}

INLINE void copy_vectors(void *to, const void *from, int count)
{
    for (int at = 0; at < count * VECTOR_BYTES; at += VECTOR_BYTES)
        memcpy((char *)to + at, (const char *)from + at, VECTOR_BYTES);
}

static void tile_read(struct wire_format format, const char *from, struct tile *tile)
{
    if (format.encoding == ENCODING_SCALE) {
        tile->scaled = decode_scaled_int8(from, tile->singles);
        return;
    }
    tile->scaled = format.encoding == ENCODING_RANGE_BIT ? vector_read_word(from, 8) : 0;
    from += format.header_bytes;
    if (format.type == HCCL_DATA_TYPE_BFP16)
        decode_bfp16_tile(from, tile->singles);
    else if (format.type == HCCL_DATA_TYPE_FP16)
        widen_tile(HCCL_DATA_TYPE_FP16, from, tile);
    else if (format.type == HCCL_DATA_TYPE_FP32)
        copy_vectors(tile->vectors, from, SINGLE_VECTORS);
    else if (format.type == HCCL_DATA_TYPE_FP64)
        copy_vectors(tile->vectors, from, DOUBLE_VECTORS);
    else if (format.type == HCCL_DATA_TYPE_FP8E4M3)
        widen_tile(HCCL_DATA_TYPE_FP8E4M3, from, tile);
    else
        widen_tile(HCCL_DATA_TYPE_FP8E5M2, from, tile);
}

/* For a format without range bits. What is still too large becomes infinite. */
static void scale_up(struct tile *tile, bool is_double)
{
    for (; tile->scaled; tile->scaled &= tile->scaled - 1) {
        if (is_double)
            tile->doubles[__builtin_ctzll(tile->scaled)] *= FORMAT_RANGE_SCALE;
        else
            tile->singles[__builtin_ctzll(tile->scaled)] *= (float)FORMAT_RANGE_SCALE;
    }
}

/* For a format with range bits whose type ends at `largest`. */
static void scale_down(struct tile *tile, float largest)
{
    vector too_large = {0};

    for (int v = 0; v < SINGLE_VECTORS; v++)
        too_large |= (vector)((f32_vector)(tile->vectors[v] & 0x7fffffff) > largest);
    if (!vector_any(too_large))
        return;
    for (int i = 0; i < FORMAT_TILE; i++) {
        if (isfinite(tile->singles[i]) && fabsf(tile->singles[i]) > largest) {
            tile->singles[i] /= (float)FORMAT_RANGE_SCALE;
            tile->scaled |= UINT64_C(1) << i;
        }
    }
}

INLINE void encode_tile(HcclDataType type, const struct tile *tile, char *to)
{
    int step = type == HCCL_DATA_TYPE_FP16 ? 2 : 1;

    for (size_t v = 0; v < FORMAT_TILE * simd_element_bytes(type) / VECTOR_BYTES; v++) {
        struct partial values = {tile->vectors[step * v], tile->vectors[step * v + step - 1]};

        vector_store(to + v * VECTOR_BYTES, simd_encode(type, values), VECTOR_BYTES);
    }
}

/* A tile's elements are in order, whereas simd_encode takes the even and the odd ones. */
INLINE void encode_bfp16_tile(const any_float *restrict values, bool clamps, char *restrict to)
{
    int32_t rounded_below = size_bits(clamps ? LARGEST_BFP16 : INFINITY);

    for (int i = 0; i < FORMAT_TILE; i++) {
        uint32_t bits = BITS_AS(uint32_t, values[i]);
        uint32_t nan = -(uint32_t)(size_bits(values[i]) > size_bits(INFINITY));
        uint32_t rounds = -(uint32_t)(size_bits(values[i]) < rounded_below);

        ((any_half *)to)[i] = ((bits + ((0x7fff + (bits >> 16 & 1)) & rounds)) | nan) >> 16;
    }
}

static void tile_write(struct wire_format format, struct tile *tile, char *to)
{
    if (format.encoding == ENCODING_SCALE) {
        encode_scaled_int8(tile->singles, tile->scaled, to);
        return;
    }
    if (format.encoding != ENCODING_RANGE_BIT)
        scale_up(tile, format.type == HCCL_DATA_TYPE_FP64);
    else if (is_narrow_float(format.type))
        scale_down(tile, format.type == HCCL_DATA_TYPE_FP16 ? 0x1.ffcp15F : LARGEST_BFP16);
    if (format.encoding == ENCODING_RANGE_BIT)
        memcpy(to, &tile->scaled, sizeof(tile->scaled));
    to += format.header_bytes;
    if (format.type == HCCL_DATA_TYPE_BFP16)
        encode_bfp16_tile(tile->singles, format.encoding == ENCODING_CLAMPED, to);
    else if (format.type == HCCL_DATA_TYPE_FP16)
        encode_tile(HCCL_DATA_TYPE_FP16, tile, to);
    else if (format.type == HCCL_DATA_TYPE_FP32)
        encode_tile(HCCL_DATA_TYPE_FP32, tile, to);
    else
        encode_tile(HCCL_DATA_TYPE_FP64, tile, to);
}

#endif
