#include "device_emu/heap_slabs.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

struct slab {
    char *start;
    size_t bytes;
    struct block *block;
    size_t slot_bytes;
    int slot_count;
    int used_count;
    int known_count; /* the slots from here on were never used, and are not initialised */
    int first_free;  /* known_count ends the chain */
    LIST_ENTRY(slab) with_room;
    struct slab_slot slots[];
};

LIST_HEAD(slab_list, slab);

static void *slabs;                                                    /* a search tree */
static struct slab_list slabs_with_room[MAX_SMALL_BYTES / CACHE_LINE]; /* by the size of a slot */

static struct slab_list *list_for(size_t bytes)
{
    return &slabs_with_room[(MAX(bytes, 1) - 1) / CACHE_LINE];
}

/* Slabs that overlap are equal, so one byte finds the slab around it. */
static int compare_slabs(const void *left, const void *right)
{
    const struct slab *first = left;
    const struct slab *second = right;

    if ((uintptr_t)first->start < (uintptr_t)second->start)
        return (uintptr_t)second->start - (uintptr_t)first->start < first->bytes ? 0 : -1;
    return (uintptr_t)first->start - (uintptr_t)second->start < second->bytes ? 0 : 1;
}

static char *take_slot(struct slab *slab, size_t bytes)
{
    int index = slab->first_free;

    slab->first_free =
        index < slab->known_count ? slab->slots[index].next_free : ++slab->known_count;
    slab->slots[index] = (struct slab_slot){slab->slot_bytes - bytes, .state = SLOT_LIVE};
    slab->used_count++;
    return slab->start + index * slab->slot_bytes;
}

char *heap_slabs_take(size_t bytes)
{
    struct slab *slab = LIST_FIRST(list_for(bytes));

    if (!slab)
        return NULL;
    if (slab->used_count + 1 == slab->slot_count)
        LIST_REMOVE(slab, with_room);
    return take_slot(slab, bytes);
}

int heap_slabs_add(struct block *block, size_t bytes)
{
    size_t slot_bytes =
        bytes > MAX_SMALL_BYTES ? block->bytes : round_up(MAX(bytes, 1), CACHE_LINE);
    int slot_count = (int)(block->bytes / slot_bytes);
    struct slab *slab = malloc(sizeof(*slab) + slot_count * sizeof(struct slab_slot));

    if (slab)
        *slab = (struct slab){block->start, block->bytes, block, slot_bytes, slot_count};
    if (!slab || !tsearch(slab, &slabs, compare_slabs)) {
        free(slab);
        return error_no_memory("the heap's books");
    }
    if (slot_count > 1)
        LIST_INSERT_HEAD(list_for(slot_bytes), slab, with_room);
    take_slot(slab, bytes);
    return 0;
}

struct allocation heap_slabs_find(const void *inside)
{
    struct slab byte = {.start = (char *)inside, .bytes = 1};
    struct slab **found = tfind(&byte, &slabs, compare_slabs);

    if (!found)
        return (struct allocation){0};

    struct slab *slab = *found;
    int index = (int)((byte.start - slab->start) / slab->slot_bytes);
    if (index >= slab->known_count || slab->slots[index].state == SLOT_FREE)
        return (struct allocation){0};
    return (struct allocation){slab->start + index * slab->slot_bytes,
                               slab->slot_bytes - slab->slots[index].spare_bytes,
                               &slab->slots[index], slab, slab->block};
}

bool heap_slabs_put(struct allocation allocation)
{
    struct slab *slab = allocation.slab;
    bool was_full = slab->used_count-- == slab->slot_count;

    if (!slab->used_count) {
        if (!was_full)
            LIST_REMOVE(slab, with_room);
        tdelete(slab, &slabs, compare_slabs);
        free(slab);
        return true;
    }
    if (was_full)
        LIST_INSERT_HEAD(list_for(slab->slot_bytes), slab, with_room);
    *allocation.slot = (struct slab_slot){.next_free = slab->first_free, .state = SLOT_FREE};
    slab->first_free = (int)(allocation.slot - slab->slots);
    return false;
}

void heap_slabs_forget(void)
{
    slabs = NULL;
    memset(slabs_with_room, 0, sizeof(slabs_with_room));
}
