/* Fold kernels: combine many sources and write many targets, in one pass.
 *
 * Results have the same bits on every CPU and at every alignment. To that end a NaN result is all
 * ones, whatever the inputs' payloads, and MAX and MIN order -0 below +0. */
#ifndef COLLECTIVES_FOLD_FOLD_H
#define COLLECTIVES_FOLD_FOLD_H

#include <stdbool.h>
#include <stddef.h>

#include "collectives/fold/format.h"
#include "hccl.h"

/* A target may be the same memory as a source, but may not overlap one otherwise. */
struct fold {
    const char *const *sources; /* combined from left to right */
    char *const *targets;
    int source_count;
    int target_count;
    int streamed; /* this many leading targets will not be read soon, and may bypass the caches */
    int divisor;  /* AVG divides the result by this; 1 for a partial sum, which needs a wide fold */
    size_t bytes; /* of each source */
    bool streams_half; /* only about half of each streamed target need bypass them */
};

typedef void fold_kernel(const struct fold *fold);

/* A fold that reads or writes the formats of partial results. A target may be the same memory as a
 * source of the same format. Nothing is streamed, and `fold.bytes` is not used. */
struct wide_fold {
    struct fold fold;
    size_t count;
    HcclDataType type; /* of the reduction's inputs */
    bool multiplies;
    const struct wire_format *formats; /* of the sources; the last one serves for the rest */
    int format_count;
    struct wire_format result;
};

/* The best kernel for this CPU, for two or more sources; null if the operator does not take the
 * type. */
fold_kernel *fold_find(HcclDataType type, HcclReduceOp op);

/* For one or more narrow sources and wide targets; `bytes` counts a source, and no target may
 * overlap one. FP16, BFP16, FP8E4M3 and FP8E5M2 widen to FP32, and INT8 to INT32; null for other
 * pairs. */
fold_kernel *fold_find_widening(HcclDataType from, HcclDataType to, HcclReduceOp op);

/* For the `fold` of a struct wide_fold, with one or more sources. */
fold_kernel *fold_find_wide(void);

/* For one source, of any type. It is not memcpy, whose string instructions can be ten times slower
 * between unlike alignments. */
fold_kernel *fold_find_copy(void);

static inline void fold_copy(void *target, const void *source, size_t bytes, bool streamed)
{
    fold_find_copy()(&(struct fold){(const char *[]){source}, (char *[]){target}, 1, 1, streamed,
                                    .bytes = bytes});
}

static inline HcclDataType fold_wide_type(HcclDataType narrow)
{
    return narrow == HCCL_DATA_TYPE_INT8 ? HCCL_DATA_TYPE_INT32 : HCCL_DATA_TYPE_FP32;
}

/* The instruction set in use: "portable", "avx2" or "avx512". */
const char *fold_instruction_set(void);

#endif
