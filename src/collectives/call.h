/* A call describes one collective call: what all ranks must agree on, without the buffers. */
#ifndef COLLECTIVES_CALL_H
#define COLLECTIVES_CALL_H

#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"
#include "base/text.h"
#include "collectives/collective.h"
#include "collectives/fold/fold.h"

/* Plain data: ranks compare theirs. Fields that a collective lacks are 0. */
struct call {
    int64_t count; /* as passed: of one rank's block, if each rank has one; 0 if uneven */
    union {
        struct {
            uint64_t collective : 8;   /* enum collective */
            uint64_t type : 8;         /* HcclDataType */
            uint64_t op : 8;           /* HcclReduceOp */
            uint64_t widens : 8;       /* the output has the type's wide counterpart */
            uint64_t compression : 16; /* LcalCompression; see selector_apply_compression */
            uint64_t root : 16;
        };
        uint64_t kind; /* the above as one word */
    };
};

static inline struct call call_make(enum collective collective, int64_t count, HcclDataType type,
                                    HcclReduceOp op, int root)
{
    return (struct call){
        .count = count, .collective = collective, .type = type, .op = op, .root = root};
}

static inline HcclDataType call_output_type(const struct call *call)
{
    return call->widens ? fold_wide_type(call->type) : (HcclDataType)call->type;
}

static inline bool call_equals(const struct call *call, const struct call *other)
{
    return call->count == other->count && call->kind == other->kind;
}

static inline uint64_t call_hash(const struct call *call)
{
    return hash_add(hash_add(1, call->kind), call->count);
}

extern __attribute__((visibility("hidden"))) const uint8_t type_sizes[HCCL_DATA_TYPE_FP8E8M0 + 1];

/* 0 if there is no such type. */
static inline size_t type_size(HcclDataType type)
{
    return (unsigned)type < sizeof(type_sizes) ? type_sizes[type] : 0;
}

/* The size of the larger buffer, by which algorithms are chosen. 0 if the blocks are uneven. */
static inline size_t call_bytes(const struct call *call, int size)
{
    return call->count * type_size(call->type) *
           (collective_traits[call->collective].block_per_rank ? size : 1);
}

/* The count that gives a call of this collective and type such a size. */
static inline int64_t call_count_for(struct call call, int size, size_t bytes)
{
    call.count = 1;

    size_t unit = call_bytes(&call, size);
    return unit ? (int64_t)(bytes / unit) : 0;
}

/* Where each rank's block lies in a buffer, in elements. All zero means back to back. */
struct block_layout {
    int64_t stride;
    const int64_t *counts; /* by rank, if the blocks are uneven */
    const int64_t *starts; /* likewise, unless the buffer has one block */
};

/* Copies the arrays of an input's and an output's block layouts into `buffer`, and points them
 * there. */
enum { BLOCK_LAYOUT_ARRAYS = 4 };
void block_layouts_copy_arrays(struct block_layout *block_layouts, int size, int64_t *buffer);

/* Compares two pairs of an input's and an output's. */
bool block_layouts_equal(const struct block_layout *block_layouts,
                         const struct block_layout *others, int size);

/* The elements from the start of a rank's input or output to the end of its last block.
 * `block_layouts` has the input's and the output's, or is null. */
static inline int64_t call_reach(const struct call *call, const struct block_layout *block_layouts,
                                 enum buffer buffer, int rank, int size)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    enum extent extent = buffer == INPUT ? traits->input : traits->output;
    const struct block_layout *block_layout =
        block_layouts ? &block_layouts[buffer] : &(struct block_layout){0};
    int64_t reach = 0;

    if (extent == EVERY_BLOCK_AT_ROOT && (int)call->root != rank)
        return 0;
    if (!traits->block_per_rank || extent == OWN_BLOCK)
        return block_layout->counts ? block_layout->counts[rank] : call->count;
    if (!block_layout->counts || !block_layout->starts)
        return (size - 1) * (block_layout->stride ? block_layout->stride : call->count) +
               call->count;
    for (int block = 0; block < size; block++)
        if (block_layout->counts[block] &&
            block_layout->starts[block] + block_layout->counts[block] > reach)
            reach = block_layout->starts[block] + block_layout->counts[block];
    return reach;
}

/* Null if there is no such type or operator. */
const char *type_name(HcclDataType type);
const char *op_name(HcclReduceOp op);

/* Whether a call that came from a peer can be described. */
bool call_is_known(const struct call *call);

/* Adds the fields that are not 0 in `which`, as in "count 8, FP32". */
void call_add_fields(struct text *text, const struct call *call, const struct call *which);

/* Such as "AllReduce count 8, FP32, SUM". */
enum { CALL_TEXT_BYTES = 96 };
const char *call_describe(const struct call *call, char text[CALL_TEXT_BYTES]);

#endif
