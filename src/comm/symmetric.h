/* This is the allocator of the symmetric heap, whose blocks lie at the same offset in every rank's
 * window. Its list lies outside the window, and is alike on all ranks, which make the same calls.
 */
#ifndef COMM_SYMMETRIC_H
#define COMM_SYMMETRIC_H

#include "comm/ops/collective_op.h"

struct symmetric {
    struct collective_queue *queue;
    char *window;
    size_t bytes;
    struct symmetric_block *blocks; /* those in use, by offset */
};

/* Both are collective. Given a stream they return at once, and the ranks are compared there. */
int symmetric_allocate(struct symmetric *heap, size_t bytes, struct stream *stream, void **start);
int symmetric_free(struct symmetric *heap, void *start, struct stream *stream);

/* 0 if no live block starts there. */
size_t symmetric_block_bytes(const struct symmetric *heap, const void *start);

void symmetric_close(struct symmetric *heap);

#endif
