/* The arithmetic of a fold, for one vector of results: decode, combine, divide, encode.
 *
 * Types and operators reach these functions as constants, so one branch of each switch remains.
 *
 * Every NaN leaves as all ones. Which operand's payload an instruction keeps depends on the CPU and
 * on the compiler's choice of registers, and ranks must agree on every bit. */
#ifndef COLLECTIVES_FOLD_SIMD_H
#define COLLECTIVES_FOLD_SIMD_H

#include <stdbool.h>

#include "collectives/fold/instruction_set.h"
#include "collectives/fold/vector.h"

/* What makes one kernel differ from another. */
struct recipe {
    HcclDataType from, to;
    enum fold_operator op;
};

/* A vector of results in the making. FP16 and BFP16 are held as FP32, so only they fill both. */
struct partial {
    vector first, second;
};

INLINE size_t simd_element_bytes(HcclDataType type)
{
    switch (type) {
    case HCCL_DATA_TYPE_INT64:
    case HCCL_DATA_TYPE_UINT64:
    case HCCL_DATA_TYPE_FP64:
        return 8;
    case HCCL_DATA_TYPE_INT32:
    case HCCL_DATA_TYPE_UINT32:
    case HCCL_DATA_TYPE_FP32:
        return 4;
    case HCCL_DATA_TYPE_INT16:
    case HCCL_DATA_TYPE_UINT16:
    case HCCL_DATA_TYPE_FP16:
    case HCCL_DATA_TYPE_BFP16:
        return 2;
    default:
        return 1;
    }
}

INLINE bool is_narrow_float(HcclDataType type)
{
    return type == HCCL_DATA_TYPE_FP16 || type == HCCL_DATA_TYPE_BFP16;
}

INLINE bool is_float(HcclDataType type)
{
    return type == HCCL_DATA_TYPE_FP32 || type == HCCL_DATA_TYPE_FP64;
}

INLINE bool is_integer(HcclDataType type)
{
    return !is_float(type) && !is_narrow_float(type);
}

INLINE bool is_signed_integer(HcclDataType type)
{
    return type == HCCL_DATA_TYPE_INT8 || type == HCCL_DATA_TYPE_INT16 ||
           type == HCCL_DATA_TYPE_INT32 || type == HCCL_DATA_TYPE_INT64;
}

/* `a operator b` in each element of the type. */
#define IN_VECTORS(type, a, operator, b) ((vector)((type)(a) operator(type)(b)))

/* Sums and products treat signed integers as unsigned, whose overflow wraps. */
#define WRAPPING(type, a, operator, b)                                                             \
    ((type) == HCCL_DATA_TYPE_FP32   ? IN_VECTORS(f32_vector, a, operator, b)                      \
     : (type) == HCCL_DATA_TYPE_FP64 ? IN_VECTORS(f64_vector, a, operator, b)                      \
     : simd_element_bytes(type) == 1 ? IN_VECTORS(u8_vector, a, operator, b)                       \
     : simd_element_bytes(type) == 2 ? IN_VECTORS(u16_vector, a, operator, b)                      \
     : simd_element_bytes(type) == 4 ? IN_VECTORS(u32_vector, a, operator, b)                      \
                                     : IN_VECTORS(u64_vector, a, operator, b))

INLINE vector where_less(HcclDataType type, vector a, vector b)
{
    switch (type) {
    case HCCL_DATA_TYPE_INT8:
        return IN_VECTORS(i8_vector, a, <, b);
    case HCCL_DATA_TYPE_INT16:
        return IN_VECTORS(i16_vector, a, <, b);
    case HCCL_DATA_TYPE_INT32:
        return IN_VECTORS(i32_vector, a, <, b);
    case HCCL_DATA_TYPE_INT64:
        return IN_VECTORS(i64_vector, a, <, b);
    default:
        return WRAPPING(type, a, <, b);
    }
}

INLINE vector where_nan(HcclDataType type, vector a)
{
    return is_float(type) ? WRAPPING(type, a, !=, a) : (vector){0};
}

INLINE bool any_not_finite(HcclDataType type, vector a)
{
    if (type == HCCL_DATA_TYPE_FP64)
        return vector_any((vector)((~(u64_vector)a & 0x7ff0000000000000) == 0));
    return vector_any((vector)((~a & 0x7f800000) == 0));
}

/* Equal floats differ at most in the sign of zero: AND prefers +0 and OR -0, as IEEE 754 asks. */
INLINE vector extreme(HcclDataType type, bool greatest, vector a, vector b)
{
    vector less = where_less(type, a, b);
    if (!is_float(type))
        return greatest ? vector_select(less, b, a) : vector_select(less, a, b);

    vector more = where_less(type, b, a);
    vector winner = greatest ? (a | less) & (b | more) : (a & ~more) | (b & ~less);
    return winner | where_nan(type, a) | where_nan(type, b);
}

/* Without a wider sum: the bits that both have, and half of the rest. A signed type is biased to
 * unsigned for that, and a negative mean that lost a half is then raised, to truncate it. */
INLINE vector mean_of_two_integers(HcclDataType type, vector a, vector b)
{
    int bits = 8 * (int)simd_element_bytes(type);
    uint64_t tops = UINT64_MAX / (UINT64_MAX >> (64 - bits)) << (bits - 1);
    uint64_t signs = is_signed_integer(type) ? tops : 0;
    u64_vector differing = (u64_vector)(a ^ b);
    u64_vector shared = ((u64_vector)a ^ signs) & ((u64_vector)b ^ signs);
    u64_vector mean = (shared + (differing >> 1 & ~tops)) ^ signs;

    return WRAPPING(type, mean, +, (mean & signs) >> (bits - 1) & differing);
}

INLINE vector combine(HcclDataType type, enum fold_operator op, vector a, vector b)
{
    if (op == FOLD_AVG && is_integer(type))
        return mean_of_two_integers(type, a, b);
    if (op == FOLD_SUM)
        return WRAPPING(type, a, +, b);
    if (op == FOLD_PROD)
        return WRAPPING(type, a, *, b);
    if (op == FOLD_MAX || op == FOLD_MIN || is_float(type))
        return extreme(type, op == FOLD_MAX, a, b);
    return op == FOLD_BAND ? a & b : op == FOLD_BOR ? a | b : a ^ b;
}

INLINE struct partial simd_combine(struct recipe recipe, struct partial a, struct partial b)
{
    if (!is_narrow_float(recipe.to))
        return (struct partial){.first = combine(recipe.to, recipe.op, a.first, b.first)};
    return (struct partial){combine(HCCL_DATA_TYPE_FP32, recipe.op, a.first, b.first),
                            combine(HCCL_DATA_TYPE_FP32, recipe.op, a.second, b.second)};
}

/* CPUs divide vectors of floats but not of integers. A float with more bits than the dividend never
 * rounds a quotient up to the next integer, so truncating it is exact. */
INLINE vector divide_int32(vector sum, int divisor)
{
    return (vector) __builtin_convertvector(
        __builtin_convertvector((i32_vector)sum, f64_elements) / (double)divisor, i32_vector);
}

/* The only integers that get here are INT8 widened to INT32, whose sums cannot wrap. */
INLINE struct partial simd_divide(HcclDataType type, struct partial sum, int divisor)
{
    if (type == HCCL_DATA_TYPE_FP64)
        return (struct partial){.first = (vector)((f64_vector)sum.first / (double)divisor)};
    if (type == HCCL_DATA_TYPE_FP32 || is_narrow_float(type))
        return (struct partial){(vector)((f32_vector)sum.first / (float)divisor),
                                (vector)((f32_vector)sum.second / (float)divisor)};
    return (struct partial){.first = divide_int32(sum.first, divisor)};
}

INLINE u16_elements read_words(const char *from)
{
    u16_elements words;
    memcpy(&words, from, sizeof words);
    return words;
}

/* Sign-extends each byte to 16 bits. */
INLINE u16_elements read_bytes(const char *from)
{
    i8_elements bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (u16_elements) __builtin_convertvector(bytes, i16_elements);
}

/* E4M3 in the low exponent bits of FP16 is 256 times too small, subnormals included. */
INLINE vector from_fp8e4m3(u16_elements bytes)
{
    u16_elements nan = (u16_elements)((bytes & 0x7f) == 0x7f);
    return (vector)((f32_vector)vector_from_fp16((bytes << 7 & 0xbf80) | nan) * 256.0F);
}

INLINE vector widen(HcclDataType type, const char *from)
{
    switch (type) {
    case HCCL_DATA_TYPE_FP16:
        return vector_from_fp16(read_words(from));
    case HCCL_DATA_TYPE_BFP16:
        return __builtin_convertvector(read_words(from), vector) << 16;
    case HCCL_DATA_TYPE_FP8E5M2:
        return vector_from_fp16(read_bytes(from) << 8);
    case HCCL_DATA_TYPE_FP8E4M3:
        return from_fp8e4m3(read_bytes(from));
    default:
        return (vector) __builtin_convertvector((i16_elements)read_bytes(from), i32_vector);
    }
}

/* Reads as many elements as a vector of results holds. */
INLINE struct partial simd_decode(struct recipe recipe, const char *from)
{
    if (recipe.from != recipe.to)
        return (struct partial){.first = widen(recipe.from, from)};
    if (recipe.from == HCCL_DATA_TYPE_FP16)
        return (struct partial){vector_from_fp16(read_words(from)),
                                vector_from_fp16(read_words(from + VECTOR_BYTES / 2))};

    vector bits = vector_load(from, VECTOR_BYTES);
    if (recipe.from == HCCL_DATA_TYPE_BFP16) /* even and odd elements: that needs no shuffle */
        return (struct partial){bits << 16, bits & 0xffff0000};
    return (struct partial){.first = bits};
}

INLINE vector where_narrow_nan(vector bits, int16_t infinity)
{
    return (vector)(((i16_vector)bits & 0x7fff) > infinity);
}

/* Rounds in 16-bit elements, so that each instruction serves both vectors. A kept half that is odd
 * tips a tie upwards. */
INLINE vector to_bfp16(vector even, vector odd)
{
    u16_vector kept = (u16_vector)vector_interleave(even >> 16, odd);
    u16_vector dropped = (u16_vector)vector_interleave(even, odd << 16);
    u16_vector minus_carry = (u16_vector)((i16_vector)((dropped | (kept & 1)) ^ 0x8000) > 0);
    return (vector)(kept - minus_carry) | where_narrow_nan((vector)kept, 0x7f80);
}

INLINE vector simd_encode(HcclDataType type, struct partial result)
{
    if (type == HCCL_DATA_TYPE_BFP16)
        return to_bfp16(result.first, result.second);
    if (type == HCCL_DATA_TYPE_FP16) {
        vector halves = vector_to_fp16(result.first, result.second);
        return halves | where_narrow_nan(halves, 0x7c00);
    }
    return result.first | where_nan(type, result.first);
}

#endif
