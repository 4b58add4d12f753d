/* This module cuts the heap's arenas into blocks of whole pages, and merges them, in constant
 * time. Its records are in private memory, out of peers' reach, under the heap's lock.
 *
 * A free block may keep one run of its pages, so that a loop of allocating and freeing makes no
 * system call. All such cached pages are returned once they add up to a few MiB. */
#ifndef DEVICE_EMU_HEAP_BLOCKS_H
#define DEVICE_EMU_HEAP_BLOCKS_H

#include <stdbool.h>
#include <sys/queue.h>

#include "device_emu/page_range.h"

struct block {
    char *start;
    size_t bytes;
    bool is_free;
    bool quarantined;             /* a peer may yet write to it, so it is never free again */
    struct block *before, *after; /* its neighbours in the arena */

    /* While it is free. */
    struct page_range cached;
    LIST_ENTRY(block) in_bin, in_cache;
};

/* Adds an arena's space. */
int heap_blocks_add(char *start, size_t bytes);

/* Gives a block, or null if nothing fits, and those of its pages that may be absent. */
int heap_blocks_take(size_t bytes, struct block **block, struct page_range *absent);

/* `present` says that all of its pages are worth keeping. */
void heap_blocks_put(struct block *block, bool present);

/* In a forked child. */
void heap_blocks_forget(void);

#endif
