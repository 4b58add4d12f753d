/* Free blocks are kept in bins by size, four for each power of two. */
#include "device_emu/heap_blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "device_emu/heap_pages.h"

enum { BIN_BITS = 2, BINS = 64 << BIN_BITS, MAX_CACHED_BYTES = 4 * MIB };

LIST_HEAD(block_list, block);

static struct block_list bins[BINS];
static uint64_t filled_bins[BINS / 64]; /* a bit for each */
static struct block_list cache;         /* the free blocks that keep pages */
static size_t cached_bytes;

static int bin_of(size_t bytes)
{
    int power = 63 - __builtin_clzll(bytes);

    return (power << BIN_BITS) + (int)(bytes >> (power - BIN_BITS)) % (1 << BIN_BITS);
}

/* The first from `bin` on that holds a block, or BINS. */
static int next_filled(int bin)
{
    for (; bin < BINS; bin += 64 - bin % 64) {
        uint64_t bits = filled_bins[bin / 64] >> bin % 64;

        if (bits)
            return bin + __builtin_ctzll(bits);
    }
    return BINS;
}

/* ---- Free blocks and their pages ---- */

static void list_free(struct block *block)
{
    int bin = bin_of(block->bytes);

    block->is_free = true;
    LIST_INSERT_HEAD(&bins[bin], block, in_bin);
    filled_bins[bin / 64] |= UINT64_C(1) << bin % 64;
    if (page_range_bytes(block->cached))
        LIST_INSERT_HEAD(&cache, block, in_cache);
    cached_bytes += page_range_bytes(block->cached);
}

static void unlist_free(struct block *block)
{
    int bin = bin_of(block->bytes);

    LIST_REMOVE(block, in_bin);
    if (LIST_EMPTY(&bins[bin]))
        filled_bins[bin / 64] &= ~(UINT64_C(1) << bin % 64);
    if (page_range_bytes(block->cached))
        LIST_REMOVE(block, in_cache);
    cached_bytes -= page_range_bytes(block->cached);
}

static void empty_cache(void)
{
    for (struct block *block = LIST_FIRST(&cache); block; block = LIST_NEXT(block, in_cache)) {
        heap_pages_return(block->cached);
        block->cached = (struct page_range){0};
    }
    LIST_INIT(&cache);
    cached_bytes = 0;
}

/* Extends a run of pages by another if they touch, and otherwise returns the other. */
static void join_runs(struct page_range *run, struct page_range other)
{
    if (!page_range_bytes(other))
        return;
    if (!page_range_bytes(*run))
        *run = other;
    else if (other.start <= run->end && run->start <= other.end)
        *run = (struct page_range){MIN(run->start, other.start), MAX(run->end, other.end)};
    else
        heap_pages_return(other);
}

/* ---- Cutting ---- */

/* Moves a free block's first bytes to a new block, which is in no list. */
static struct block *cut_front(struct block *hole, size_t bytes)
{
    struct block *front = malloc(sizeof(*front));

    if (!front)
        return NULL;
    *front = (struct block){hole->start, bytes, .before = hole->before, .after = hole};
    if (hole->before)
        hole->before->after = front;
    unlist_free(hole);
    hole->before = front;
    hole->start += bytes;
    hole->bytes -= bytes;
    hole->cached = page_range_clip(hole->cached, pages_within(hole->start, hole->bytes));
    list_free(hole);
    return front;
}

static struct block *find_hole(size_t bytes)
{
    for (int bin = next_filled(bin_of(bytes)); bin < BINS; bin = next_filled(bin + 1)) {
        struct block *hole = LIST_FIRST(&bins[bin]);

        if (hole->bytes >= bytes)
            return hole;
    }
    return NULL;
}

static struct page_range absent_pages(const struct block *hole, size_t bytes)
{
    struct page_range pages = {hole->start, hole->start + bytes};

    if (hole->cached.start == pages.start)
        pages.start = MIN(hole->cached.end, pages.end);
    return pages;
}

int heap_blocks_take(size_t bytes, struct block **block, struct page_range *absent)
{
    struct block *hole = *block = find_hole(bytes);

    if (!hole)
        return 0;
    *absent = absent_pages(hole, bytes);
    if (hole->bytes == bytes)
        unlist_free(hole);
    else if (!(*block = cut_front(hole, bytes)))
        return error_no_memory("the heap's books");
    (*block)->is_free = false;
    return 0;
}

/* ---- Merging ---- */

/* Gives the pages that the neighbour kept. */
static struct page_range absorb(struct block *block, struct block *neighbour)
{
    if (!neighbour || !neighbour->is_free)
        return (struct page_range){0};

    struct page_range cached = neighbour->cached;
    unlist_free(neighbour);
    block->bytes += neighbour->bytes;
    if (neighbour == block->before) {
        block->start = neighbour->start;
        block->before = neighbour->before;
    } else {
        block->after = neighbour->after;
    }
    if (block->before)
        block->before->after = block;
    if (block->after)
        block->after->before = block;
    free(neighbour);
    return cached;
}

void heap_blocks_put(struct block *block, bool present)
{
    struct page_range own = {block->start, block->start + block->bytes};
    struct page_range lower = absorb(block, block->before);
    struct page_range upper = absorb(block, block->after);

    block->cached = own;
    join_runs(&block->cached, lower);
    join_runs(&block->cached, upper);
    list_free(block);
    if (!present || cached_bytes > MAX_CACHED_BYTES)
        empty_cache();
}

int heap_blocks_add(char *start, size_t bytes)
{
    struct block *block = malloc(sizeof(*block));

    if (!block)
        return error_no_memory("the heap's books");
    *block = (struct block){start, bytes};
    list_free(block);
    return 0;
}

void heap_blocks_forget(void)
{
    memset(bins, 0, sizeof(bins));
    memset(filled_bins, 0, sizeof(filled_bins));
    LIST_INIT(&cache);
    cached_bytes = 0;
}
