/* Device memory. All of a process's is carved from one growing file, so a peer that has that file
 * can reach any allocation, made earlier or later, by its offset.
 *
 * A forked child starts an empty heap. What it inherited is ordinary memory to it, copied on write;
 * pages that it has not written go on showing the parent's. */
#ifndef DEVICE_EMU_HEAP_H
#define DEVICE_EMU_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Aligned to a cache line at least. Refuses more, in all, than the machine's memory. */
int heap_allocate(size_t bytes, void **start);
int heap_free(void *start);

/* Whether a whole range is device memory, and where in the file. Takes no lock: a few ns. */
bool heap_locate(const void *start, size_t bytes, uint64_t *offset);

/* Refuses a range that starts in device memory but is not inside one live allocation. */
int heap_check(const void *start, size_t bytes);

/* The file, to pass to peers. It exists once heap_locate has found anything. */
int heap_file(void);

/* A stopped peer may wake and finish a write, so the allocation around `inside`, lent to a failed
 * call, is never handed out again once freed. Ignores other memory. */
void heap_quarantine(const void *inside);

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
