#include "support/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/check.h"

enum { CANARY_BYTES = 64, JUNK = 0x5a };

static void map_between_guards(struct checked_buffer *buffer)
{
    size_t page = sysconf(_SC_PAGESIZE);
    size_t usable = (buffer->bytes + page - 1) / page * page;

    buffer->allocated = usable + 2 * page;
    buffer->allocation =
        mmap(NULL, buffer->allocated, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer->allocation != MAP_FAILED);
    CHECK(mprotect(buffer->allocation + page, usable, PROT_READ | PROT_WRITE) == 0);
    buffer->before = buffer->memory == MEMORY_BEFORE_GUARD ? usable - buffer->bytes : 0;
    buffer->after = usable - buffer->bytes - buffer->before;
    buffer->data = buffer->allocation + page + buffer->before;
}

static void allocate(struct checked_buffer *buffer, size_t offset)
{
    void *allocation = NULL;

    buffer->before = CANARY_BYTES + offset;
    buffer->after = CANARY_BYTES;
    buffer->allocated = buffer->before + buffer->bytes + buffer->after;
    if (buffer->memory == MEMORY_DEVICE)
        CHECK_OK(aclrtMalloc(&allocation, buffer->allocated, ACL_MEM_MALLOC_HUGE_FIRST));
    else
        allocation = malloc(buffer->allocated);
    CHECK(allocation);
    buffer->allocation = allocation;
    buffer->data = buffer->allocation + buffer->before;
}

struct checked_buffer buffer_make(enum memory memory, size_t bytes, size_t offset)
{
    struct checked_buffer buffer = {.bytes = bytes, .memory = memory};

    if (memory == MEMORY_MALLOC || memory == MEMORY_DEVICE)
        allocate(&buffer, offset);
    else
        map_between_guards(&buffer);
    memset(buffer.data - buffer.before, JUNK, buffer.before + bytes + buffer.after);
    return buffer;
}

static bool is_junk(const char *start, size_t bytes)
{
    return !bytes || (*start == JUNK && memcmp(start, start + 1, bytes - 1) == 0);
}

bool buffer_free(struct checked_buffer *buffer)
{
    bool intact = is_junk(buffer->data - buffer->before, buffer->before) &&
                  is_junk(buffer->data + buffer->bytes, buffer->after);

    if (buffer->memory == MEMORY_MALLOC)
        free(buffer->allocation);
    else if (buffer->memory == MEMORY_DEVICE)
        CHECK_OK(aclrtFree(buffer->allocation));
    else
        munmap(buffer->allocation, buffer->allocated);
    return intact;
}
