/* These tables list the data types and operators, under the names that nccl-tests gives them. */
#ifndef BENCH_TYPES_H
#define BENCH_TYPES_H

#include <stdbool.h>
#include <stddef.h>

#include "hccl.h"

enum type_kind { TYPE_SIGNED, TYPE_UNSIGNED, TYPE_FLOAT, TYPE_OPAQUE /* cannot be reduced */ };

struct type {
    const char *name;
    HcclDataType code;
    size_t size;
    enum type_kind kind;
    int fraction_bits;
};

struct op {
    const char *name;
    HcclReduceOp code;
    bool bitwise;
};

/* Each ends with a null name. */
extern const struct type types[];
extern const struct op ops[];

bool op_accepts(const struct op *op, const struct type *type);

#endif
