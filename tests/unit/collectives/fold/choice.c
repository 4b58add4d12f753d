/* Which instruction set and which kernel a caller gets. */
#include <criterion/criterion.h>

#include "unit/collectives/fold/sets.h"

TestSuite(choice, .timeout = 60);

#ifdef __x86_64__
Test(choice, a_cpu_that_lacks_a_feature_never_gets_a_set_that_uses_it)
{
    unsigned avx2 = FOLD_HAS_AVX2 | FOLD_HAS_F16C;
    unsigned all = avx2 | FOLD_HAS_AVX512F | FOLD_HAS_AVX512BW | FOLD_HAS_AVX512DQ;
    for (unsigned features = 0; features <= all; features++) {
        fold_table *expected = features == all             ? &fold_avx512_kernels
                               : (features & avx2) == avx2 ? &fold_avx2_kernels
                                                           : &fold_portable_kernels;
        cr_assert_eq(fold_set_choose(features)->kernels, expected, "features %#x", features);
    }
}
#endif

Test(choice, callers_get_the_best_set_of_this_cpu)
{
    HcclDataType type = HCCL_DATA_TYPE_FP32;
    cr_assert_str_eq(fold_instruction_set(), first_set()->name);
    cr_assert_eq(fold_find(type, HCCL_REDUCE_SUM),
                 fold_set_find(first_set(), type, type, HCCL_REDUCE_SUM));
}

static bool takes(int type, int op)
{
    bool is_float = type == HCCL_DATA_TYPE_FP16 || type == HCCL_DATA_TYPE_BFP16 ||
                    type == HCCL_DATA_TYPE_FP32 || type == HCCL_DATA_TYPE_FP64;
    bool arithmetic = (op >= 0 && op <= 3) || op == 64;
    return type >= 0 && type <= 11 && (arithmetic || (op >= 65 && op <= 67 && !is_float));
}

Test(choice, only_reducible_types_and_their_operators_have_kernels)
{
    for (int type = -1; type <= 256; type++)
        for (int op = -1; op <= 256; op++)
            cr_assert_eq(fold_find(type, op) != NULL, takes(type, op), "type %d, op %d", type, op);
}

static bool widens(int from, int to)
{
    if (from == HCCL_DATA_TYPE_INT8)
        return to == HCCL_DATA_TYPE_INT32;
    return to == HCCL_DATA_TYPE_FP32 &&
           (from == HCCL_DATA_TYPE_FP16 || from == HCCL_DATA_TYPE_BFP16 ||
            from == HCCL_DATA_TYPE_FP8E4M3 || from == HCCL_DATA_TYPE_FP8E5M2);
}

Test(choice, only_the_five_pairs_widen)
{
    for (int from = -1; from <= 20; from++)
        for (int to = -1; to <= 20; to++)
            for (int op = -1; op <= 70; op++)
                cr_assert_eq(fold_find_widening(from, to, op) != NULL,
                             widens(from, to) && takes(to, op), "%d into %d, op %d", from, to, op);
}
