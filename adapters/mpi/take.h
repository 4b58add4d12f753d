/* This header is for the files that define collectives. Under MPI 4 they are compiled a second
 * time, with LARGE_COUNTS, for the calls whose names end in _c.
 *
 * A call with an argument that MPI would refuse is passed on, and gets MPI's own error. */
#ifndef ADAPTERS_MPI_TAKE_H
#define ADAPTERS_MPI_TAKE_H

#include "datatypes.h"
#include "shadow.h"

#ifdef LARGE_COUNTS
#define take_Allgather take_Allgather_c
#define take_Allgatherv take_Allgatherv_c
#define take_Allreduce take_Allreduce_c
#define take_Alltoall take_Alltoall_c
#define take_Alltoallv take_Alltoallv_c
#define take_Bcast take_Bcast_c
#define take_Gather take_Gather_c
#define take_Reduce take_Reduce_c
#define take_Reduce_scatter take_Reduce_scatter_c
#define take_Reduce_scatter_block take_Reduce_scatter_block_c
#define take_Scatter take_Scatter_c
typedef MPI_Count count_t;
typedef MPI_Aint displacement_t;
#else
typedef int count_t;
typedef int displacement_t;
#endif

/* Ranks may describe the same bytes by different datatypes, so none knows whether another's are
 * dense. Up to this size of the larger buffer, those whose bytes are not dense pack them. Beyond it
 * a vote costs next to nothing, and such a call is left to MPI, which packs piece by piece. */
enum { MAX_PACKED_BYTES = 2 << 20 };

static inline bool is_in_place(const void *buffer)
{
    return buffer == MPI_IN_PLACE; // NOLINT(performance-no-int-to-ptr): MPI's macro
}

static inline bool is_rank(const struct shadow *shadow, int rank)
{
    return rank >= 0 && rank < shadow->size;
}

/* Whether the arguments are valid. The buffer of a derived type may be null, as MPI_BOTTOM is. */
INLINE bool read_block(const void *buffer, int64_t count, MPI_Datatype type, struct block *block)
{
    *block = (struct block){(char *)buffer, count, type, .is_dense = true};
    if (count <= 0 || type == MPI_DATATYPE_NULL || is_in_place(buffer))
        return count == 0 && !is_in_place(buffer);

    struct datatype datatype = datatype_describe(type);
    block->bytes = count * datatype.size;
    block->is_dense = datatype.is_dense || !block->bytes;
    return buffer || !block->is_dense || !block->bytes;
}

#endif
