#include "buffers.h"

#include <stdlib.h>

#include "acl/acl.h"
#include "fail.h"

static char *allocate(size_t bytes, bool device)
{
    void *memory;

    if (!device)
        return fail_on_null(malloc(bytes), bytes);
    fail_on_error(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
    return memory;
}

static void release(char *memory, bool device)
{
    if (device)
        fail_on_error(aclrtFree(memory), "aclrtFree");
    else
        free(memory);
}

struct buffers buffers_allocate(size_t bytes, bool device)
{
    return (struct buffers){allocate(bytes, device), allocate(bytes, device), device};
}

void buffers_free(const struct buffers *buffers)
{
    release(buffers->send, buffers->device);
    release(buffers->recv, buffers->device);
}
