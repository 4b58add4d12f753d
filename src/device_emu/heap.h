/* This module allocates device memory (aclrtMalloc). All of a process's comes from one growing
 * file, so a local peer that has the file can reach any allocation, old or new, by its offset.
 *
 * A forked child starts an empty heap, and faults if it touches what it inherited. */
#ifndef DEVICE_EMU_HEAP_H
#define DEVICE_EMU_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device_emu/page_range.h"

/* Aligned to a cache line, and to a page if it is that large. Refuses what would pass the machine's
 * memory or a limit on it. */
int heap_allocate(size_t bytes, void **start);

/* Freeing has two steps. Once retired, an allocation is refused by heap_retire and heap_check, but
 * keeps its contents until it is released. heap_free takes both steps. */
int heap_retire(void *start);
void heap_release(void *start);
int heap_free(void *start);

/* Whether peers can reach a whole range, and where in the file. Takes no lock: a few ns. */
bool heap_locate(const void *start, size_t bytes, uint64_t *offset);

/* Refuses a range that starts in device memory but is not inside one live allocation. */
int heap_check(const void *start, size_t bytes);

/* The file, to pass to peers. It exists once heap_locate has found anything. */
int heap_file(void);

/* The pages that hold nothing of the program's but this range of device memory. */
struct page_range heap_exclusive_pages(char *start, size_t bytes);

/* Puts private copies behind pages of one allocation, so that a peer's write to the file no longer
 * shows there. Other threads may read them meanwhile, but not write. From then on heap_locate does
 * not find them, and the allocation's space is never handed out again. */
int heap_detach(struct page_range pages);

/* What the file starts with, so that a view needs no descriptor to learn how far it may grow. */
struct heap_header {
    _Atomic uint64_t file_bytes;
};

/* A peer's device memory, as mapped here. */
struct heap_view;

/* Keeps no descriptor, since a host may have hundreds of peers: the view grows by remapping. */
int heap_view_open(int file, struct heap_view **view);
void heap_view_close(struct heap_view *view); /* also takes null */

/* Finds a range of the peer's file. Thread-safe, and takes a lock only to grow. Earlier results
 * stay valid until the view is closed. */
int heap_view_find(struct heap_view *view, uint64_t offset, size_t bytes, char **start);

#endif
