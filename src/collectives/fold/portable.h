/* The operations that vector.h leaves open, in plain vector extensions of any width. */
#ifndef COLLECTIVES_FOLD_PORTABLE_H
#define COLLECTIVES_FOLD_PORTABLE_H

#include "collectives/fold/vector.h"

/* Between the exponent biases of FP16 and FP32, in the exponent's place. */
enum { FP16_REBIAS = (127 - 15) << 23 };

INLINE vector vector_from_fp16(u16_elements halves)
{
    vector bits = __builtin_convertvector(halves, vector);
    i32_vector magnitude = (i32_vector)(bits & 0x7fff);
    vector subnormal = (vector)(__builtin_convertvector(magnitude, f32_vector) * 0x1p-24F);
    vector normal = (vector)((magnitude << 13) + FP16_REBIAS);
    vector not_finite = (vector)(magnitude >= 0x7c00) & 0x7f800000;
    return vector_select((vector)(magnitude < 0x400), subnormal, normal | not_finite) |
           (bits & 0x8000) << 16;
}

INLINE u16_elements round_to_fp16(vector bits)
{
    vector magnitude = bits & 0x7fffffff;
    f32_vector size = (f32_vector)magnitude;
    /* The last place of 0.5 in FP32 is that of a subnormal FP16, so the addition rounds. */
    vector subnormal = (vector)(size + 0.5F) & 0x7ff;
    vector normal = (magnitude - FP16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    vector not_finite = 0x7c00 | ((vector)((i32_vector)magnitude > 0x7f800000) & 0x200);
    vector finite = vector_select((vector)(size < 0x1p-14F), subnormal, normal);
    vector rounded = vector_select((vector)(size < 0x1p16F), finite, not_finite);
    return __builtin_convertvector(rounded | (bits >> 16 & 0x8000), u16_elements);
}

INLINE vector vector_to_fp16(vector first, vector second)
{
    union {
        u16_elements halves[2];
        vector whole;
    } joined = {{round_to_fp16(first), round_to_fp16(second)}};
    return joined.whole;
}

INLINE vector vector_interleave(vector even, vector odd)
{
    return (even & 0xffff) | (odd & 0xffff0000);
}

INLINE bool vector_any(vector bits)
{
    uint64_t any = 0;
    for (int i = 0; i < VECTOR_BYTES / 8; i++)
        any |= ((u64_vector)bits)[i];
    return any != 0;
}

#endif
