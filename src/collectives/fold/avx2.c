/* The kernels for AVX2 with F16C. */
#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 32
#include "collectives/fold/kernels.h"

INLINE vector vector_from_fp16(u16_elements halves)
{
    return (vector)_mm256_cvtph_ps((__m128i)halves);
}

INLINE vector vector_to_fp16(vector first, vector second)
{
    return (vector)_mm256_set_m128i(_mm256_cvtps_ph((__m256)second, _MM_FROUND_TO_NEAREST_INT),
                                    _mm256_cvtps_ph((__m256)first, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vector vector_interleave(vector even, vector odd)
{
    return (vector)_mm256_blend_epi16((__m256i)even, (__m256i)odd, 0xaa);
}

INLINE bool vector_any(vector bits)
{
    return !_mm256_testz_si256((__m256i)bits, (__m256i)bits);
}

fold_table fold_avx2_kernels = KERNEL_TABLE;
#endif
