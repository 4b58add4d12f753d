/* The file is mapped in arenas, each at least as large as all before it, so there are few. No block
 * spans two, since the first page of each is never handed out. */
#include "device_emu/heap.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/fork.h"
#include "device_emu/heap_pages.h"
#include "device_emu/heap_slabs.h"
#include "device_emu/mapping.h"

enum {
    MAX_ARENAS = 64,
    MIN_ARENA_BYTES = 64 * MIB,
    LARGE_BLOCK_BYTES = 128 * KIB,
    /* Buffers a large power of two apart collide in some L1 caches, which slows a fold severalfold.
     * Mappings lie side by side, as do large blocks, so both get an odd number of pages added. */
    ARENA_SKEW_PAGES = 37,
    BLOCK_SKEW_PAGES = 1,
};

struct arena {
    char *start;
    size_t bytes;
    uint64_t offset;
};

struct detached {
    struct page_range pages;
    const struct detached *next;
};

/* These only grow, and are read without the lock. */
static struct arena arenas[MAX_ARENAS];
static atomic_int arena_count;
static int inherited_arenas; /* the first so many are a parent process's */
static const struct detached *_Atomic detached_list;
static atomic_int file = -1;

FORK_SAFE_MUTEX(lock)
static size_t used_bytes;

static void restart_in_child(void)
{
    for (; inherited_arenas < arena_count; inherited_arenas++)
        mapping_forbid(arenas[inherited_arenas].start, arenas[inherited_arenas].bytes);
    file = -1;
    used_bytes = 0;
    heap_slabs_forget();
    heap_blocks_forget();
}
RUN_IN_FORKED_CHILD(restart_in_child)

/* ---- Finding ---- */

static const struct arena *arena_around(const void *inside)
{
    /* Acquires the release in add_arena. */
    int count = atomic_load_explicit(&arena_count, memory_order_acquire);

    for (const struct arena *arena = arenas; arena < arenas + count; arena++)
        if ((uintptr_t)inside - (uintptr_t)arena->start < arena->bytes)
            return arena;
    return NULL;
}

static uint64_t offset_of(const char *inside)
{
    const struct arena *arena = arena_around(inside);

    ASSUME(arena);
    return arena->offset + (inside - arena->start);
}

static bool is_live(struct allocation allocation)
{
    return allocation.slot && allocation.slot->state == SLOT_LIVE;
}

bool heap_locate(const void *start, size_t bytes, uint64_t *offset)
{
    const struct arena *arena = arena_around(start);

    if (!arena || arena < arenas + inherited_arenas)
        return false;
    for (const struct detached *one = detached_list; one; one = one->next)
        if (ranges_overlap((uintptr_t)start, bytes, (uintptr_t)one->pages.start,
                           page_range_bytes(one->pages)))
            return false;

    size_t within = (const char *)start - arena->start;
    *offset = arena->offset + within;
    return bytes <= arena->bytes - within;
}

int heap_check(const void *start, size_t bytes)
{
    const struct arena *arena = arena_around(start);
    int code = 0;

    if (!arena)
        return 0;
    if (arena < arenas + inherited_arenas)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the device memory at %p is the parent's, from before a fork", start);
    pthread_mutex_lock(&lock);
    struct allocation allocation = heap_slabs_find(start);
    size_t within = (uintptr_t)start - (uintptr_t)allocation.start;
    if (!is_live(allocation))
        code = error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the device memory at %p is freed, or was never allocated", start);
    else if (within > allocation.bytes || bytes > allocation.bytes - within)
        code = error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "%zu bytes at offset %zu overrun a device allocation of %zu bytes", bytes,
                         within, allocation.bytes);
    pthread_mutex_unlock(&lock);
    return code;
}

int heap_file(void)
{
    return file;
}

/* ---- Allocating ---- */

static int resize_file(size_t bytes)
{
    int created;

    if (file >= 0)
        return mapping_resize_file(file, bytes);
    TRY(mapping_create_file("lccl-device", bytes, &created));
    file = created;
    return 0;
}

static int add_arena(size_t min_bytes)
{
    size_t page = page_bytes();
    int count = arena_count;
    uint64_t offset =
        count > inherited_arenas ? arenas[count - 1].offset + arenas[count - 1].bytes : 0;
    size_t bytes =
        round_up(MAX(min_bytes, MAX(offset, MIN_ARENA_BYTES)), MIB) + ARENA_SKEW_PAGES * page;

    if (count == MAX_ARENAS)
        return error_set(LCAL_ERROR_OUT_OF_MEMORY, "too many forks have each left device memory");
    TRY(resize_file(offset + bytes));

    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (start == MAP_FAILED)
        return error_system(LCAL_ERROR_INTERNAL, "cannot map %zu bytes", bytes);

    int code = heap_blocks_add(start + page, bytes - page);
    if (code) {
        munmap(start, bytes);
        return code;
    }
    arenas[count] = (struct arena){start, bytes, offset};
    /* Released to the acquires in arena_around, and in a peer's heap_view_find. */
    atomic_store_explicit(&arena_count, count + 1, memory_order_release);
    atomic_store_explicit(&((struct heap_header *)arenas[inherited_arenas].start)->file_bytes,
                          offset + bytes, memory_order_release);
    return 0;
}

static size_t block_bytes_for(size_t bytes)
{
    size_t page = page_bytes();

    if (bytes <= MAX_SMALL_BYTES)
        return SLAB_BYTES;
    return round_up(bytes, page) + (bytes >= LARGE_BLOCK_BYTES ? BLOCK_SKEW_PAGES * page : 0);
}

static int put_to_use(struct block *block, struct page_range absent, size_t bytes)
{
    if (page_range_bytes(absent))
        TRY(heap_pages_commit(file, offset_of(absent.start), page_range_bytes(absent)));
    return heap_slabs_add(block, bytes);
}

static int allocate_in_new_block(size_t bytes, void **start)
{
    struct block *block;
    struct page_range absent;

    for (;;) {
        TRY(heap_blocks_take(block_bytes_for(bytes), &block, &absent));
        if (block)
            break;
        TRY(add_arena(block_bytes_for(bytes)));
    }

    int code = put_to_use(block, absent, bytes);
    if (code)
        heap_blocks_put(block, false);
    else
        *start = block->start;
    return code;
}

static int allocate(size_t bytes, void **start)
{
    if (bytes > heap_pages_machine_bytes() - used_bytes)
        return error_set(LCAL_ERROR_OUT_OF_MEMORY, "%zu are in use, and the machine has %zu",
                         used_bytes, heap_pages_machine_bytes());
    if (bytes > MAX_SMALL_BYTES || !(*start = heap_slabs_take(bytes)))
        TRY(allocate_in_new_block(bytes, start));
    used_bytes += bytes;
    return 0;
}

int heap_allocate(size_t bytes, void **start)
{
    pthread_mutex_lock(&lock);
    int code = allocate(bytes, start);
    pthread_mutex_unlock(&lock);
    return code ? error_set(code, "cannot allocate %zu bytes of device memory: %s", bytes,
                            error_text())
                : 0;
}

/* ---- Freeing ---- */

int heap_retire(void *start)
{
    pthread_mutex_lock(&lock);
    struct allocation allocation = heap_slabs_find(start);
    bool live = is_live(allocation) && allocation.start == start;
    if (live)
        allocation.slot->state = SLOT_RETIRED;
    pthread_mutex_unlock(&lock);
    return live ? 0
                : error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                            "%p did not come from aclrtMalloc in this process, or is already freed",
                            start);
}

static bool map_again(struct page_range pages, int sharing)
{
    return mmap(pages.start, page_range_bytes(pages), PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
                file, (off_t)offset_of(pages.start)) != MAP_FAILED;
}

static void release_block(struct block *block)
{
    struct page_range pages = pages_within(block->start, block->bytes);

    if (!block->quarantined)
        heap_blocks_put(block, true);
    else if (map_again(pages, MAP_SHARED))
        heap_pages_return(pages);
}

void heap_release(void *start)
{
    pthread_mutex_lock(&lock);
    struct allocation allocation = heap_slabs_find(start);

    used_bytes -= allocation.bytes;
    if (heap_slabs_put(allocation))
        release_block(allocation.block);
    pthread_mutex_unlock(&lock);
}

int heap_free(void *start)
{
    TRY(heap_retire(start));
    heap_release(start);
    return 0;
}

/* ---- Keeping a peer out ---- */

struct page_range heap_exclusive_pages(char *start, size_t bytes)
{
    struct page_range pages = pages_within(start, bytes);

    if (pages.end == start + bytes || pages.end < pages.start)
        return pages;
    pthread_mutex_lock(&lock);
    struct allocation allocation = heap_slabs_find(start);
    if (allocation.bytes > MAX_SMALL_BYTES && allocation.start + allocation.bytes == start + bytes)
        pages.end = page_above(start + bytes);
    pthread_mutex_unlock(&lock);
    return pages;
}

static int detach(struct page_range pages)
{
    struct block *block = heap_slabs_find(pages.start).block;
    struct detached *detached = malloc(sizeof(*detached));

    if (block)
        block->quarantined = true;
    if (!detached)
        return error_no_memory("the heap's books");
    *detached = (struct detached){pages, detached_list};
    detached_list = detached;
    if (!map_again(pages, MAP_PRIVATE))
        return error_system(LCAL_ERROR_INTERNAL, "cannot remap device memory");
    /* A private mapping shows the file until each page is written. */
    for (volatile char *page = pages.start; page < pages.end; page += page_bytes())
        *page = *page;
    return 0;
}

int heap_detach(struct page_range pages)
{
    pthread_mutex_lock(&lock);
    int code = detach(pages);
    pthread_mutex_unlock(&lock);
    return code;
}
