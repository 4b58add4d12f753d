/* Vectors of VECTOR_BYTES bytes, which the including file defines, and their way to and from
 * memory. */
#ifndef COLLECTIVES_FOLD_VECTOR_H
#define COLLECTIVES_FOLD_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/inline.h"

typedef int8_t i8_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t i16_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t i64_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef float f32_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Bits, of whichever type. */
typedef u32_vector vector;

/* As many elements as a 32-bit vector. */
typedef int8_t i8_elements __attribute__((vector_size(VECTOR_BYTES / 4)));
typedef int16_t i16_elements __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint16_t u16_elements __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint64_t u64_elements __attribute__((vector_size(VECTOR_BYTES * 2)));
typedef double f64_elements __attribute__((vector_size(VECTOR_BYTES * 2)));

/* For loops that the compiler vectorises. A program's buffer need not be aligned. */
typedef float any_float __attribute__((aligned(1), may_alias));
typedef uint16_t any_half __attribute__((aligned(1), may_alias));

#define BITS_AS(type, value)                                                                       \
    ((union {                                                                                      \
         __typeof__(value) from;                                                                   \
         type to;                                                                                  \
     }){value}                                                                                     \
         .to)

/* Sizes are in the order of these bits, with NaN last. */
INLINE int32_t size_bits(float value)
{
    return BITS_AS(int32_t, value) & INT32_MAX;
}

/* What vector extensions say badly or not at all. Each instruction set defines these. */
INLINE vector vector_from_fp16(u16_elements halves);
INLINE vector vector_to_fp16(vector first, vector second); /* to nearest even */
INLINE vector vector_interleave(vector even, vector odd);  /* picks those 16-bit elements of each */
INLINE bool vector_any(vector bits);

INLINE vector vector_select(vector mask, vector if_set, vector if_clear)
{
    return (if_set & mask) | (if_clear & ~mask);
}

/* A piece is a whole vector, or its first 1, 2, 4, 8 or 16 bytes. */
INLINE size_t vector_largest_piece(size_t bytes, size_t element_bytes)
{
    if (bytes >= VECTOR_BYTES)
        return VECTOR_BYTES;
    size_t piece = bytes >= 16 ? 16 : bytes >= 8 ? 8 : bytes >= 4 ? 4 : bytes >= 2 ? 2 : 1;
    return piece > element_bytes ? piece : element_bytes; /* so that smaller ones compile away */
}

INLINE uint64_t vector_read_word(const char *from, size_t bytes)
{
    uint64_t word = 0;
    memcpy(&word, from, bytes);
    return word;
}

/* Built in registers: a wide load would stall on narrow stores to the stack. */
INLINE vector vector_load(const char *from, size_t piece)
{
    if (piece == VECTOR_BYTES) {
        vector whole;
        memcpy(&whole, from, sizeof whole);
        return whole;
    }
    if (piece == 16)
        return (vector)(u64_vector){vector_read_word(from, 8), vector_read_word(from + 8, 8)};
    return (vector)(u64_vector){piece == 8   ? vector_read_word(from, 8)
                                : piece == 4 ? vector_read_word(from, 4)
                                : piece == 2 ? vector_read_word(from, 2)
                                             : vector_read_word(from, 1)};
}

INLINE void vector_store(char *to, vector value, size_t piece)
{
    if (piece > 16)
        memcpy(to, &value, sizeof value);
    else if (piece == 16)
        memcpy(to, &value, 16);
    else if (piece == 8)
        memcpy(to, &value, 8);
    else if (piece == 4)
        memcpy(to, &value, 4);
    else if (piece == 2)
        memcpy(to, &value, 2);
    else
        memcpy(to, &value, 1);
}

/* Streaming stores are this wide in every instruction set: malloc aligns no further, and the CPU
 * joins them into whole lines. */
enum { STREAM_BYTES = 16 };

INLINE void vector_stream(char *to, vector value)
{
#ifdef __SSE2__
    union {
        vector whole;
        __m128i parts[VECTOR_BYTES / STREAM_BYTES];
    } split = {value};
#pragma GCC unroll 4
    for (int i = 0; i < VECTOR_BYTES / STREAM_BYTES; i++)
        _mm_stream_si128((__m128i *)to + i, split.parts[i]);
#else
    vector_store(to, value, VECTOR_BYTES);
#endif
}

/* Without this, the release store that announces streamed data could be seen before the data. */
INLINE void vector_finish_streaming(void)
{
#ifdef __SSE2__
    _mm_sfence();
#endif
}

#endif
