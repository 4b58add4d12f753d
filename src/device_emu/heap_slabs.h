/* This module records the heap's allocations, under the heap's lock. A block in use is a slab of
 * equal slots: many for small allocations, or one for a large allocation. */
#ifndef DEVICE_EMU_HEAP_SLABS_H
#define DEVICE_EMU_HEAP_SLABS_H

#include <stdint.h>

#include "device_emu/heap_blocks.h"

enum { MAX_SMALL_BYTES = 2 * KIB, SLAB_BYTES = 64 * KIB };

enum slot_state {
    SLOT_FREE,
    SLOT_LIVE,
    SLOT_RETIRED, /* the program has freed it, but queued work may still use it */
};

/* Small, so that the books of many allocations stay in the CPU's caches. */
struct slab_slot {
    uint32_t spare_bytes; /* beyond what was asked for */
    uint16_t next_free;
    uint8_t state;
};

struct allocation {
    char *start;
    size_t bytes;           /* as asked for */
    struct slab_slot *slot; /* null if there is no such allocation */
    struct slab *slab;
    struct block *block;
};

/* Takes a slot for a small allocation from a slab that has room. Null if none has. */
char *heap_slabs_take(size_t bytes);

/* Makes a block a slab, and takes its first slot. For a small allocation it has SLAB_BYTES. */
int heap_slabs_add(struct block *block, size_t bytes);

/* The live or retired allocation whose slot holds this byte. */
struct allocation heap_slabs_find(const void *inside);

/* True if that emptied the slab, whose block is then the caller's again. */
bool heap_slabs_put(struct allocation allocation);

/* In a forked child. */
void heap_slabs_forget(void);

#endif
