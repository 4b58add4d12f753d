#include "datatypes.h"

#include <string.h>

struct known_datatype known_datatypes[HANDLE_SLOTS];

/* ---- Predefined types ---- */

/* By the size in bytes. */
static const HcclDataType signed_types[] = {[1] = HCCL_DATA_TYPE_INT8,
                                            [2] = HCCL_DATA_TYPE_INT16,
                                            [4] = HCCL_DATA_TYPE_INT32,
                                            [8] = HCCL_DATA_TYPE_INT64};
static const HcclDataType unsigned_types[] = {[1] = HCCL_DATA_TYPE_UINT8,
                                              [2] = HCCL_DATA_TYPE_UINT16,
                                              [4] = HCCL_DATA_TYPE_UINT32,
                                              [8] = HCCL_DATA_TYPE_UINT64};
static const HcclDataType real_types[] = {[4] = HCCL_DATA_TYPE_FP32, [8] = HCCL_DATA_TYPE_FP64};

/* Fortran's types may be missing, or have sizes that LCCL lacks. */
static void learn(MPI_Datatype handle, enum family family, const HcclDataType *by_size)
{
    unsigned slot = handle_slot((uintptr_t)handle);
    int size = 0;

    if (handle == MPI_DATATYPE_NULL || datatype_find(handle))
        return;
    PMPI_Type_size(handle, &size);

    int part = family == FAMILY_COMPLEX ? size / 2 : size;
    if (part != 4 && part != 8 && (by_size == real_types || (part != 1 && part != 2)))
        return;
    while (known_datatypes[slot].datatype.size)
        slot = (slot + 1) % HANDLE_SLOTS;
    known_datatypes[slot] = (struct known_datatype){handle, {size, true, family, by_size[part]}};
}

#define LEARN(family, by_size, ...)                                                                \
    do {                                                                                           \
        const MPI_Datatype handles[] = {__VA_ARGS__};                                              \
        for (size_t i = 0; i < sizeof(handles) / sizeof(MPI_Datatype); i++)                        \
            learn(handles[i], family, by_size);                                                    \
    } while (0)

void datatypes_learn(void)
{
    LEARN(FAMILY_REAL, real_types, MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL);
    LEARN(FAMILY_BYTE, unsigned_types, MPI_BYTE);
    LEARN(FAMILY_INTEGER, signed_types, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT,
          MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET,
          MPI_COUNT, MPI_INTEGER);
    LEARN(FAMILY_INTEGER, unsigned_types, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG,
          MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T,
          MPI_UINT64_T);
    LEARN(FAMILY_COMPLEX, real_types, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
          MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX);
#ifdef MPI_REAL8 /* Open MPI has these only if it was built with Fortran */
    LEARN(FAMILY_REAL, real_types, MPI_REAL4, MPI_REAL8);
    LEARN(FAMILY_INTEGER, signed_types, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8);
    LEARN(FAMILY_COMPLEX, real_types, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
}

/* ---- Other types ---- */

/* The older calls refuse a type that was made with 64-bit counts, which gets MPI_UNDEFINED here. */
static int combiner_of(MPI_Datatype handle)
{
    int combiner = MPI_UNDEFINED;
#if MPI_VERSION >= 4
    MPI_Count integers, addresses, large_counts = 0, types;

    PMPI_Type_get_envelope_c(handle, &integers, &addresses, &large_counts, &types, &combiner);
    return large_counts ? MPI_UNDEFINED : combiner;
#else
    int integers, addresses, types;

    PMPI_Type_get_envelope(handle, &integers, &addresses, &types, &combiner);
    return combiner;
#endif
}

/* A type without gaps may still list its bytes out of order, or twice. */
static bool is_in_order(MPI_Datatype handle)
{
    int combiner = combiner_of(handle);
    int count;
    MPI_Aint no_address;
    MPI_Datatype inner;

    if (combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_DUP)
        return combiner == MPI_COMBINER_NAMED;
    PMPI_Type_get_contents(handle, combiner == MPI_COMBINER_CONTIGUOUS, 0, 1, &count, &no_address,
                           &inner);

    bool is_dense = datatype_describe(inner).is_dense;
    combiner = combiner_of(inner);
    if (combiner != MPI_COMBINER_NAMED && combiner != MPI_COMBINER_F90_REAL &&
        combiner != MPI_COMBINER_F90_COMPLEX && combiner != MPI_COMBINER_F90_INTEGER)
        PMPI_Type_free(&inner);
    return is_dense;
}

static MPI_Count extent_of(MPI_Datatype handle)
{
    MPI_Count lower_bound;
    MPI_Count extent = 0;

    PMPI_Type_get_extent_x(handle, &lower_bound, &extent);
    return extent;
}

struct datatype datatype_inquire(MPI_Datatype handle)
{
    MPI_Count size = 0;

    PMPI_Type_size_x(handle, &size);
    return (struct datatype){size, size == extent_of(handle) && is_in_order(handle)};
}

/* ---- Blocks ---- */

char *block_address(const struct block *block, int64_t element)
{
    if (!element)
        return block->buffer;

    const struct datatype *known = datatype_find(block->type);
    int64_t offset = element * (known ? known->size : extent_of(block->type));
    return (char *)((uintptr_t)block->buffer + offset); // NOLINT(performance-no-int-to-ptr): BOTTOM
}

/* Among hosts of one kind, MPI's packed form is just the bytes. MPICH does not pack from
 * MPI_BOTTOM, so such data is described anew, from an address that is not null. */
static int convert(const struct block *block, int blocks, char *packed, bool packs, MPI_Comm comm)
{
    static char anchor;
    int bytes = (int)(blocks * block->bytes);
    int count = (int)(blocks * block->count);
    MPI_Datatype type = block->type;

    if (!block->buffer) {
        MPI_Aint shift = -(MPI_Aint)&anchor;

        PMPI_Type_create_hindexed_block(1, count, &shift, block->type, &type);
        PMPI_Type_commit(&type);
        count = 1;
    }

    char *buffer = block->buffer ?: &anchor;
    int code = packs ? PMPI_Pack(buffer, count, type, packed, bytes, &(int){0}, comm)
                     : PMPI_Unpack(packed, bytes, &(int){0}, buffer, count, type, comm);
    if (!block->buffer)
        PMPI_Type_free(&type);
    return code;
}

int block_pack(const struct block *block, int blocks, char *packed, MPI_Comm comm)
{
    if (!blocks || !block->bytes)
        return MPI_SUCCESS;
    if (!block->is_dense)
        return convert(block, blocks, packed, true, comm);
    memcpy(packed, block->buffer, blocks * block->bytes);
    return MPI_SUCCESS;
}

int block_unpack(const struct block *block, int blocks, char *packed, MPI_Comm comm)
{
    if (!blocks || !block->bytes)
        return MPI_SUCCESS;
    if (!block->is_dense)
        return convert(block, blocks, packed, false, comm);
    memcpy(block->buffer, packed, blocks * block->bytes);
    return MPI_SUCCESS;
}
