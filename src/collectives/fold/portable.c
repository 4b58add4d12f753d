/* The kernels for any CPU. */
#define VECTOR_BYTES 16
#include "collectives/fold/portable.h"
#include "collectives/fold/kernels.h"

fold_table fold_portable_kernels = KERNEL_TABLE;
