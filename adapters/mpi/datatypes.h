/* This module tells what MPI's datatypes and operators are to LCCL, and packs data that does not
 * lie in memory as it travels. */
#ifndef ADAPTERS_MPI_DATATYPES_H
#define ADAPTERS_MPI_DATATYPES_H

#include <hccl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "handles.h"

/* Which of LCCL's operators MPI allows on a type. */
enum family { FAMILY_NONE, FAMILY_INTEGER, FAMILY_REAL, FAMILY_COMPLEX, FAMILY_BYTE };

struct datatype {
    int64_t size;
    bool is_dense;   /* any count of it is so many bytes, in order, from the buffer's start */
    uint8_t family;  /* enum family */
    uint8_t element; /* the HcclDataType of a number, or of each half of a complex one */
};

/* The predefined types that have a family, by handle_slot or soon after. The rest is zeroed. */
extern HIDDEN struct known_datatype {
    MPI_Datatype handle;
    struct datatype datatype;
} known_datatypes[HANDLE_SLOTS];

void datatypes_learn(void);

/* Null for any other type. */
INLINE const struct datatype *datatype_find(MPI_Datatype handle)
{
    for (unsigned slot = handle_slot((uintptr_t)handle); known_datatypes[slot].datatype.size;
         slot = (slot + 1) % HANDLE_SLOTS)
        if (known_datatypes[slot].handle == handle)
            return &known_datatypes[slot].datatype;
    return NULL;
}

struct datatype datatype_inquire(MPI_Datatype handle);

INLINE struct datatype datatype_describe(MPI_Datatype handle)
{
    const struct datatype *known = datatype_find(handle);

    return known ? *known : datatype_inquire(handle);
}

/* HCCL_REDUCE_RESERVED if LCCL lacks the operator, or MPI does not allow it on this family. */
INLINE HcclReduceOp datatype_operator(enum family family, MPI_Op op)
{
    bool is_ordered = family == FAMILY_INTEGER || family == FAMILY_REAL;
    bool has_bits = family == FAMILY_INTEGER || family == FAMILY_BYTE;

    return op == MPI_SUM && family != FAMILY_BYTE ? HCCL_REDUCE_SUM
           : op == MPI_MAX && is_ordered          ? HCCL_REDUCE_MAX
           : op == MPI_MIN && is_ordered          ? HCCL_REDUCE_MIN
           : op == MPI_PROD && is_ordered         ? HCCL_REDUCE_PROD
           : op == MPI_BAND && has_bits           ? LCCL_REDUCE_BAND
           : op == MPI_BOR && has_bits            ? LCCL_REDUCE_BOR
           : op == MPI_BXOR && has_bits           ? LCCL_REDUCE_BXOR
                                                  : HCCL_REDUCE_RESERVED;
}

/* Some of the program's data, as it described it. */
struct block {
    char *buffer;
    int64_t count;
    MPI_Datatype type;
    int64_t bytes;
    bool is_dense;
};

/* The address of an element of the block's type, counted from its buffer. */
char *block_address(const struct block *block, int64_t element);

/* These copy `blocks` such blocks that follow each other, and give an MPI error code. */
int block_pack(const struct block *block, int blocks, char *packed, MPI_Comm comm);
int block_unpack(const struct block *block, int blocks, char *packed, MPI_Comm comm);

#endif
