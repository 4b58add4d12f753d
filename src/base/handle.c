#include "base/handle.h"

#include "base/backoff.h"
#include "base/error.h"
#include "base/fork.h"

enum { FREE = 0, CLAIMED = 1 }; /* of no kind, so no handle equals them */

#define RETIRED ((uintptr_t)1 << 63) /* added to a handle, whose kind it spoils */

struct handle_entry handle_table[HANDLE_LIMIT];
static _Atomic uintptr_t last_serial;

int handle_count(void)
{
    return last_serial < HANDLE_LIMIT ? (int)last_serial : HANDLE_LIMIT;
}

void *handle_at(enum handle_kind kind, int index)
{
    return handle_table[index].handle >> HANDLE_KIND_SHIFT == kind ? handle_table[index].object
                                                                   : NULL;
}

static void forget_all(void)
{
    for (int index = 0; index < handle_count(); index++) {
        handle_table[index].handle = FREE;
        handle_table[index].pins = 0;
    }
}
RUN_IN_FORKED_CHILD(forget_all)

int handle_open(enum handle_kind kind, void *object, void **handle)
{
    uintptr_t serial = ++last_serial;

    for (int index = 0; index < HANDLE_LIMIT; index++) {
        struct handle_entry *entry = &handle_table[index];
        uintptr_t value = (uintptr_t)kind << HANDLE_KIND_SHIFT | (serial * HANDLE_LIMIT + index);
        uintptr_t expected = FREE;

        if (entry->handle != FREE ||
            !atomic_compare_exchange_strong(&entry->handle, &expected, CLAIMED))
            continue;
        entry->object = object;
        /* Released to the acquire in handle_find. */
        atomic_store_explicit(&entry->handle, value, memory_order_release);
        *handle = (void *)value; // NOLINT(performance-no-int-to-ptr): never dereferenced
        return 0;
    }
    return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                     "the process already has %d communicators, streams and events; destroy some",
                     HANDLE_LIMIT);
}

static struct handle_entry *entry_of(const void *handle)
{
    return &handle_table[(uintptr_t)handle % HANDLE_LIMIT];
}

static void *replace(enum handle_kind kind, void *handle, uintptr_t replacement)
{
    uintptr_t value = (uintptr_t)handle;
    void *object = handle_find(kind, handle);

    if (object && atomic_compare_exchange_strong(&entry_of(handle)->handle, &value, replacement))
        return object;
    return NULL;
}

void *handle_close(enum handle_kind kind, void *handle)
{
    return replace(kind, handle, FREE);
}

void *handle_retire(enum handle_kind kind, void *handle)
{
    return replace(kind, handle, (uintptr_t)handle | RETIRED);
}

/* Either this sees a pin, or handle_pin sees that the handle has ended. */
void handle_drop(void *handle)
{
    struct handle_entry *entry = entry_of(handle);

    entry->handle = CLAIMED;
    for (int tries = 0; entry->pins;)
        backoff_pause(&tries);
    entry->handle = FREE;
}

void *handle_pin(enum handle_kind kind, const void *handle)
{
    struct handle_entry *entry = entry_of(handle);

    entry->pins++;
    if ((uintptr_t)handle >> HANDLE_KIND_SHIFT == kind &&
        (entry->handle & ~RETIRED) == (uintptr_t)handle)
        return entry->object;
    entry->pins--;
    return NULL;
}

void handle_unpin(const void *handle)
{
    entry_of(handle)->pins--;
}
