/* This module frees memory once the work queued before the free, on any stream, has ended. The
 * free itself never waits, since that work may depend on the caller's next call. */
#ifndef DEVICE_EMU_DEFERRED_FREE_H
#define DEVICE_EMU_DEFERRED_FREE_H

#include <stddef.h>

struct allocator {
    int (*allocate)(size_t bytes, void **start);
    int (*retire)(void *start);   /* refuses what is not live, and makes it so no longer */
    void (*release)(void *start); /* lets retired memory go */
};

struct fence;

/* For work that is yet to be queued, `held` is a list in which the memory waits first. Once that
 * work is queued, deferred_free_resume empties the list. Otherwise `held` is null. */
int deferred_free(const struct allocator *allocator, void *start, struct fence **held);
void deferred_free_resume(struct fence **held);

/* When memory is short, waits for deferred frees, for as long as the work before them goes on
 * ending. */
int deferred_free_allocate(const struct allocator *allocator, size_t bytes, void **start);

#endif
