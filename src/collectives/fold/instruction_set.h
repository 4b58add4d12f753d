/* The builds of the kernels, one for each instruction set, and the choice among them. */
#ifndef COLLECTIVES_FOLD_INSTRUCTION_SET_H
#define COLLECTIVES_FOLD_INSTRUCTION_SET_H

#include "collectives/fold/fold.h"

/* HcclReduceOp without its gaps, the fold of one source, and the wide fold. */
enum fold_operator {
    FOLD_SUM,
    FOLD_PROD,
    FOLD_MAX,
    FOLD_MIN,
    FOLD_AVG,
    FOLD_BAND,
    FOLD_BOR,
    FOLD_BXOR,
    FOLD_COPY,
    FOLD_WIDE,
    FOLD_OPERATORS
};

enum { FOLD_TYPES = HCCL_DATA_TYPE_FP8E8M0 + 1 };

/* By whether the targets are wider than the sources, by the sources' type, and by operator. */
typedef fold_kernel *const fold_table[2][FOLD_TYPES][FOLD_OPERATORS];

extern fold_table fold_portable_kernels, fold_avx2_kernels, fold_avx512_kernels;

enum fold_feature {
    FOLD_HAS_AVX2 = 1 << 0,
    FOLD_HAS_F16C = 1 << 1,
    FOLD_HAS_AVX512F = 1 << 2,
    FOLD_HAS_AVX512BW = 1 << 3,
    FOLD_HAS_AVX512DQ = 1 << 4
};

struct fold_set {
    const char *name;
    unsigned needs; /* fold_feature bits */
    fold_table *kernels;
};

/* The fold_feature bits that both this CPU and the operating system support. */
unsigned fold_cpu_features(void);

/* The best set that needs nothing beyond these features. */
const struct fold_set *fold_set_choose(unsigned features);

/* Null if the operator does not take the types. `to` is `from`, or the type that it widens to. */
fold_kernel *fold_set_find(const struct fold_set *set, HcclDataType from, HcclDataType to,
                           HcclReduceOp op);

static inline fold_kernel *fold_set_copier(const struct fold_set *set)
{
    return (*set->kernels)[0][HCCL_DATA_TYPE_UINT8][FOLD_COPY];
}

static inline fold_kernel *fold_set_wide(const struct fold_set *set)
{
    return (*set->kernels)[0][HCCL_DATA_TYPE_UINT8][FOLD_WIDE];
}

#endif
