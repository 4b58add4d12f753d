/* Chooses an instruction set for this CPU, and finds kernels in it. */
#include "collectives/fold/fold.h"

#include <stdbool.h>
#include <stdint.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/arithmetic.h"
#include "collectives/fold/instruction_set.h"

/* Best first. Each needs what its compile flags in src/CMakeLists.txt allow. */
static const struct fold_set sets[] = {
#ifdef __x86_64__
    {"avx512",
     FOLD_HAS_AVX2 | FOLD_HAS_F16C | FOLD_HAS_AVX512F | FOLD_HAS_AVX512BW | FOLD_HAS_AVX512DQ,
     &fold_avx512_kernels},
    {"avx2", FOLD_HAS_AVX2 | FOLD_HAS_F16C, &fold_avx2_kernels},
#endif
    {"portable", 0, &fold_portable_kernels},
};

/* Portable until the library's constructors have run, as a program's own may come first. */
static const struct fold_set *chosen = &sets[COUNT_OF(sets) - 1];

__attribute__((constructor)) static void choose_for_this_cpu(void)
{
    chosen = fold_set_choose(fold_cpu_features());
}

unsigned fold_cpu_features(void)
{
#ifdef __x86_64__
    /* Clang 14's __builtin_cpu_supports does not know F16C. */
    unsigned eax, ebx, ecx, edx;
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);

    __builtin_cpu_init();
    return (__builtin_cpu_supports("avx2") ? FOLD_HAS_AVX2 : 0) | (f16c ? FOLD_HAS_F16C : 0) |
           (__builtin_cpu_supports("avx512f") ? FOLD_HAS_AVX512F : 0) |
           (__builtin_cpu_supports("avx512bw") ? FOLD_HAS_AVX512BW : 0) |
           (__builtin_cpu_supports("avx512dq") ? FOLD_HAS_AVX512DQ : 0);
#else
    return 0;
#endif
}

const struct fold_set *fold_set_choose(unsigned features)
{
    const struct fold_set *set = sets;
    while (set->needs & ~features)
        set++;
    return set;
}

fold_kernel *fold_set_find(const struct fold_set *set, HcclDataType from, HcclDataType to,
                           HcclReduceOp op)
{
    bool widens = from != to;
    if ((unsigned)from >= FOLD_TYPES || (widens && to != fold_wide_type(from)))
        return NULL;

    fold_kernel *const *kernels = (*set->kernels)[widens][from];
    if ((unsigned)op <= HCCL_REDUCE_MIN)
        return kernels[op];
    if (op >= LCCL_REDUCE_AVG && op <= LCCL_REDUCE_BXOR)
        return kernels[FOLD_AVG + (op - LCCL_REDUCE_AVG)];
    return NULL;
}

fold_kernel *fold_find(HcclDataType type, HcclReduceOp op)
{
    return fold_set_find(chosen, type, type, op);
}

fold_kernel *fold_find_widening(HcclDataType from, HcclDataType to, HcclReduceOp op)
{
    return from == to ? NULL : fold_set_find(chosen, from, to, op);
}

fold_kernel *fold_find_wide(void)
{
    return fold_set_wide(chosen);
}

fold_kernel *fold_find_copy(void)
{
    return fold_set_copier(chosen);
}

const char *fold_instruction_set(void)
{
    return chosen->name;
}
