/* The runtime's memory calls. */
#include <stdlib.h>

#include "api/acl_call.h"
#include "api/p2p.h"
#include "device_emu/copy.h"
#include "device_emu/deferred_free.h"
#include "device_emu/heap.h"
#include "device_emu/host_memory.h"

static const struct allocator device = {heap_allocate, heap_retire, heap_release};
static const struct allocator host = {host_memory_allocate, host_memory_retire, free};

aclError aclrtMalloc(void **pointer, size_t bytes, aclrtMemMallocPolicy policy)
{
    ACL_REQUIRE(pointer);
    *pointer = NULL;
    if (!bytes)
        return error_set(ACL_ERROR_INVALID_PARAM, "aclrtMalloc: the size is 0");
    if ((unsigned)policy > ACL_MEM_MALLOC_NORMAL_ONLY_P2P)
        return error_set(ACL_ERROR_INVALID_PARAM,
                         "aclrtMalloc: the policy %d is not an ACL_MEM_MALLOC_ value", (int)policy);

    /* The policy changes nothing: copies and sums measured no faster on huge pages. */
    return acl_code(deferred_free_allocate(&device, bytes, pointer));
}

aclError aclrtFree(void *pointer)
{
    ACL_REQUIRE(pointer);
    return acl_code(deferred_free(&device, pointer, group_held_frees()));
}

aclError aclrtMallocHost(void **pointer, size_t bytes)
{
    ACL_REQUIRE(pointer);
    *pointer = NULL;
    if (!bytes)
        return error_set(ACL_ERROR_INVALID_PARAM, "aclrtMallocHost: the size is 0");
    return acl_code(deferred_free_allocate(&host, bytes, pointer));
}

aclError aclrtFreeHost(void *pointer)
{
    ACL_REQUIRE(pointer);
    return acl_code(deferred_free(&host, pointer, group_held_frees()));
}

static aclError check_range(const char *role, const void *start, size_t room, size_t bytes)
{
    if (bytes > room)
        return error_set(ACL_ERROR_INVALID_PARAM, "%zu bytes do not fit a %s of %zu bytes", bytes,
                         role, room);
    if (!bytes)
        return ACL_SUCCESS;
    if (!start)
        return error_set(ACL_ERROR_INVALID_PARAM, "the %s of %zu bytes is null", role, bytes);
    if (bytes > PTRDIFF_MAX)
        return error_set(ACL_ERROR_INVALID_PARAM, "no %s can have %zu bytes", role, bytes);
    if (heap_check(start, bytes))
        return error_set(ACL_ERROR_INVALID_PARAM, "bad %s: %s", role, error_text());
    return ACL_SUCCESS;
}

/* The kind need not match the pointers: any memory of the process can stand for a device's. */
aclError aclrtMemcpyAsync(void *dst, size_t dstMax, const void *src, size_t bytes,
                          aclrtMemcpyKind kind, aclrtStream stream)
{
    struct stream *found;

    if ((unsigned)kind > ACL_MEMCPY_DEFAULT)
        return error_set(ACL_ERROR_INVALID_PARAM, "the kind of copy %d is not an ACL_MEMCPY_ value",
                         (int)kind);
    TRY(check_range("destination", dst, dstMax, bytes));
    TRY(check_range("source", src, bytes, bytes));
    TRY(acl_find_stream(stream, &found));
    return acl_code(copy_bytes(found, dst, src, bytes));
}

aclError aclrtMemsetAsync(void *pointer, size_t max, int32_t value, size_t bytes,
                          aclrtStream stream)
{
    struct stream *found;

    TRY(check_range("destination", pointer, max, bytes));
    TRY(acl_find_stream(stream, &found));
    return acl_code(copy_fill(found, pointer, value, bytes));
}

aclError aclrtMemcpy(void *dst, size_t dstMax, const void *src, size_t bytes, aclrtMemcpyKind kind)
{
    return aclrtMemcpyAsync(dst, dstMax, src, bytes, kind, NULL);
}

aclError aclrtMemset(void *pointer, size_t max, int32_t value, size_t bytes)
{
    return aclrtMemsetAsync(pointer, max, value, bytes, NULL);
}
