/* Buffers of each kind of memory, which notice a write past either end. */
#ifndef TESTS_SUPPORT_BUFFER_H
#define TESTS_SUPPORT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

enum memory {
    MEMORY_MALLOC,
    MEMORY_DEVICE,
    MEMORY_AFTER_GUARD, /* next to a page that cannot even be read */
    MEMORY_BEFORE_GUARD,
    MEMORY_KINDS
};

struct checked_buffer {
    char *data;
    size_t bytes;
    enum memory memory;
    char *allocation;
    size_t allocated;
    size_t before, after; /* bytes of canary */
};

/* Every byte starts as junk. `offset` moves malloc and device memory off their alignment. */
struct checked_buffer buffer_make(enum memory memory, size_t bytes, size_t offset);

/* False if something wrote outside it. */
bool buffer_free(struct checked_buffer *buffer);

#endif
