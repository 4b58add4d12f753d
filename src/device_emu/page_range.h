/* These helpers round ranges of addresses to whole pages. */
#ifndef DEVICE_EMU_PAGE_RANGE_H
#define DEVICE_EMU_PAGE_RANGE_H

#include <unistd.h>

#include "base/arithmetic.h"

/* Empty unless `start` is below `end`. */
struct page_range {
    char *start;
    char *end;
};

static inline size_t page_bytes(void)
{
    return getpagesize();
}

static inline char *page_below(char *address)
{
    return address - ((uintptr_t)address & (page_bytes() - 1));
}

static inline char *page_above(char *address)
{
    return page_below(address + page_bytes() - 1);
}

static inline struct page_range pages_within(char *start, size_t bytes)
{
    return (struct page_range){page_above(start), page_below(start + bytes)};
}

static inline struct page_range pages_around(char *start, size_t bytes)
{
    return (struct page_range){page_below(start), page_above(start + bytes)};
}

static inline size_t page_range_bytes(struct page_range pages)
{
    return pages.start < pages.end ? pages.end - pages.start : 0;
}

static inline struct page_range page_range_clip(struct page_range pages, struct page_range bounds)
{
    struct page_range common = {MAX(pages.start, bounds.start), MIN(pages.end, bounds.end)};

    return page_range_bytes(common) ? common : (struct page_range){0};
}

#endif
