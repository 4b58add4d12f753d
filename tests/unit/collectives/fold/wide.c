/* The kernel source at AVX-512's width in portable code, so that every CPU tests that width. */
#define VECTOR_BYTES 64
#include "collectives/fold/portable.h"

#include "collectives/fold/kernels.h"
#include "unit/collectives/fold/sets.h"

static fold_table kernels = KERNEL_TABLE;

const struct fold_set wide_set = {"wide", 0, &kernels};
