/* The kernels for AVX-512 F, BW and DQ. */
#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 64
#include "collectives/fold/kernels.h"

INLINE vector vector_from_fp16(u16_elements halves)
{
    return (vector)_mm512_cvtph_ps((__m256i)halves);
}

INLINE vector vector_to_fp16(vector first, vector second)
{
    __m256i low = _mm512_cvtps_ph((__m512)first, _MM_FROUND_TO_NEAREST_INT);
    __m256i high = _mm512_cvtps_ph((__m512)second, _MM_FROUND_TO_NEAREST_INT);
    return (vector)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE vector vector_interleave(vector even, vector odd)
{
    return (vector)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)even, (__m512i)odd);
}

INLINE bool vector_any(vector bits)
{
    return _mm512_test_epi32_mask((__m512i)bits, (__m512i)bits) != 0;
}

fold_table fold_avx512_kernels = KERNEL_TABLE;
#endif
