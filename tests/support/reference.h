/* What a fold must give, one element at a time, by other means than the kernels use. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include <stdint.h>

#include "collectives/fold/fold.h"

struct operation {
    HcclDataType from, to;
    HcclReduceOp op;
};

size_t reference_size(HcclDataType type);

/* The bits of the value of the type that is nearest to this one. */
uint64_t reference_encode(HcclDataType type, double value);

/* For a floating-point type. */
double reference_decode(HcclDataType type, uint64_t bits);

/* The bits of element `index` of each target. */
uint64_t reference_fold(struct operation operation, const struct fold *fold, size_t index);

#endif
