/* This module issues the handles that programs hold. Each is a table index with a serial number,
 * so one that is destroyed, made up, of another kind or inherited through fork is refused. */
#ifndef BASE_HANDLE_H
#define BASE_HANDLE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum handle_kind { HANDLE_COMM = 1, HANDLE_STREAM, HANDLE_EVENT, HANDLE_OPERATION };

enum { HANDLE_LIMIT = 1 << 16, HANDLE_KIND_SHIFT = 56 };

struct handle_entry {
    _Atomic uintptr_t handle;
    void *object;
    atomic_int pins;
};

extern __attribute__((visibility("hidden"))) struct handle_entry handle_table[HANDLE_LIMIT];

int handle_open(enum handle_kind kind, void *object, void **handle);

/* Returns the object, or null if the handle was not live. Of two threads, one gets it. */
void *handle_close(enum handle_kind kind, void *handle);

/* An object that takes a while to destroy is first retired, after which only handle_pin finds it.
 * handle_retire returns as handle_close does. handle_drop ends it, once it has no pins. */
void *handle_retire(enum handle_kind kind, void *handle);
void handle_drop(void *handle);

/* Finds a live or retired object, and keeps handle_drop waiting until it is unpinned. */
void *handle_pin(enum handle_kind kind, const void *handle);
void handle_unpin(const void *handle);

/* To visit all objects of a kind: indexes below the count give one or null. */
int handle_count(void);
void *handle_at(enum handle_kind kind, int index);

static inline void *handle_find(enum handle_kind kind, const void *handle)
{
    uintptr_t value = (uintptr_t)handle;
    struct handle_entry *entry = &handle_table[value % HANDLE_LIMIT];

    /* Acquires the release in handle_open. */
    if (value >> HANDLE_KIND_SHIFT != kind ||
        atomic_load_explicit(&entry->handle, memory_order_acquire) != value)
        return NULL;
    return entry->object;
}

#endif
