/* The symmetric heap's allocator. Its books lie outside the window, and are alike on all ranks
 * because all make the same calls. */
#ifndef COMM_SYMMETRIC_H
#define COMM_SYMMETRIC_H

#include <stddef.h>

struct comm;
struct stream;

/* Zero it to begin. */
struct symmetric {
    struct symmetric_block *blocks; /* those in use, by offset */
};

/* Both are collective. Given a stream they return at once, and the ranks compare notes there. */
int symmetric_allocate(struct comm *comm, size_t bytes, struct stream *stream, void **start);
int symmetric_free(struct comm *comm, void *start, struct stream *stream);

void symmetric_close(struct symmetric *heap);

#endif
