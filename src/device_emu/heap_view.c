/* A view maps the peer's whole file. When the file has grown it is mapped again, and the older
 * mappings stay for those who hold pointers into them. The file doubles, so they are few. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"
#include "device_emu/heap.h"
#include "device_emu/mapping.h"

struct extent {
    char *start;
    size_t bytes;
    struct extent *older;
};

struct heap_view {
    struct extent *_Atomic newest;
    struct extent first;
    pthread_mutex_t growing;
};

int heap_view_open(int file, struct heap_view **view)
{
    struct stat status;

    if (fstat(file, &status))
        return error_system(LCAL_ERROR_INTERNAL, "cannot examine a peer's device memory");

    struct heap_view *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return error_no_memory("a view of a peer's device memory");

    int code = mapping_open(file, status.st_size, &opened->first.start);
    if (code) {
        free(opened);
        return code;
    }
    opened->first.bytes = status.st_size;
    atomic_init(&opened->newest, &opened->first);
    pthread_mutex_init(&opened->growing, NULL);
    *view = opened;
    return 0;
}

void heap_view_close(struct heap_view *view)
{
    if (!view)
        return;
    for (struct extent *extent = view->newest, *older; extent != &view->first; extent = older) {
        older = extent->older;
        mapping_close(extent->start);
        free(extent);
    }
    mapping_close(view->first.start);
    pthread_mutex_destroy(&view->growing);
    free(view);
}

static bool fits(uint64_t offset, size_t bytes, uint64_t limit)
{
    return offset <= limit && bytes <= limit - offset;
}

static int grow(struct heap_view *view, uint64_t offset, size_t bytes)
{
    struct heap_header *header = (struct heap_header *)view->first.start;
    /* Acquires the release in the peer's add_arena. */
    uint64_t file_bytes = atomic_load_explicit(&header->file_bytes, memory_order_acquire);

    if (fits(offset, bytes, view->newest->bytes))
        return 0;
    if (!fits(offset, bytes, file_bytes))
        return error_set(LCAL_ERROR_INTERNAL,
                         "a peer named %zu bytes at offset %" PRIu64 " of its device memory, which "
                         "has only %" PRIu64,
                         bytes, offset, file_bytes);

    struct extent *extent = malloc(sizeof(*extent));
    if (!extent)
        return error_no_memory("a view of a peer's device memory");
    *extent = (struct extent){.bytes = file_bytes, .older = view->newest};

    int code = mapping_reopen(view->first.start, file_bytes, &extent->start);
    if (code) {
        free(extent);
        return code;
    }
    /* Released to the acquire in heap_view_find. */
    atomic_store_explicit(&view->newest, extent, memory_order_release);
    return 0;
}

int heap_view_find(struct heap_view *view, uint64_t offset, size_t bytes, char **start)
{
    for (;;) {
        /* Acquires the release in grow. */
        const struct extent *extent = atomic_load_explicit(&view->newest, memory_order_acquire);

        if (fits(offset, bytes, extent->bytes)) {
            *start = extent->start + offset;
            return 0;
        }
        pthread_mutex_lock(&view->growing);
        int code = grow(view, offset, bytes);
        pthread_mutex_unlock(&view->growing);
        TRY(code);
    }
}
