/*
 * This module makes inputs and expected results. Each is endless, with a short period, so that
 * writing or checking a buffer runs at the speed of memory. The period is a prime number of
 * elements, so that a misplaced slice shows. Each call starts one element further on.
 */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <stdint.h>

#include "lcal_types.h"
#include "types.h"

enum { PATTERN_PERIOD = 1031, PATTERN_CHUNK = 1024, PATTERN_WIDEST = 16 };

/* In place of a rank: the reduction of all ranks' inputs. */
enum { PATTERN_REDUCED = -1 };

struct pattern {
    size_t element_size;
    /* One period and the start of the next, so that a chunk may begin anywhere. */
    unsigned char bytes[PATTERN_PERIOD * PATTERN_WIDEST + PATTERN_CHUNK];
};

/* op is null for a collective that only moves data. */
void pattern_make(struct pattern *pattern, const struct type *type, const struct op *op, int rank,
                  int ranks);

/* Both cover count elements of the sequence, from its element first. */
void pattern_write(const struct pattern *pattern, int64_t first, int64_t count, void *buffer);
int64_t pattern_count_wrong(const struct pattern *pattern, int64_t first, int64_t count,
                            const void *buffer);

/* The same for a compressed sum or mean: counts the elements whose error is over the bound. */
int64_t pattern_count_beyond_bound(const struct type *type, const struct op *op, int ranks,
                                   LcalCompression compression, int64_t first, int64_t count,
                                   const void *buffer);

#endif
