#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/descriptor.h"
#include "device_emu/heap.h"
#include "device_emu/mapping.h"
#include "unit/device_emu/fixtures.h"

TestSuite(memory, .timeout = 60);

static bool is_filled(const char *start, char value, size_t bytes)
{
    return start[0] == value && memcmp(start, start + 1, bytes - 1) == 0;
}

Test(memory, random_allocations_never_overlap_and_merge_when_freed)
{
    struct {
        char *start;
        size_t bytes;
    } held[100] = {0};
    unsigned seed = 1;
    char *first = new_device_memory(1);

    OK(aclrtFree(first));
    for (int round = 0; round < 5000; round++) {
        int index = rand_r(&seed) % COUNT_OF(held);

        if (held[index].start) {
            cr_assert(is_filled(held[index].start, (char)(index + 1), held[index].bytes));
            OK(aclrtFree(held[index].start));
        }
        held[index].bytes = 1 + rand_r(&seed) % (1 << (rand_r(&seed) % 20));
        held[index].start = new_device_memory(held[index].bytes);
        cr_assert_eq((uintptr_t)held[index].start % CACHE_LINE, 0);
        memset(held[index].start, index + 1, held[index].bytes);
    }
    for (int index = 0; index < COUNT_OF(held); index++)
        OK(aclrtFree(held[index].start));
    cr_assert_eq(new_device_memory(63 * MIB), first);
}

Test(memory, freeing_a_large_block_returns_its_pages)
{
    struct stat status;
    char *memory = new_device_memory(8 * MIB);

    memset(memory, 1, 8 * MIB);
    OK(fstat(heap_file(), &status));
    cr_assert_geq((size_t)status.st_blocks * 512, 8 * MIB);
    OK(aclrtFree(memory));
    OK(fstat(heap_file(), &status));
    cr_assert_lt((size_t)status.st_blocks * 512, 5 * MIB);
}

Test(memory, detached_pages_keep_their_contents_and_no_longer_follow_the_file)
{
    const size_t page = page_bytes();
    char *memory = memset(new_device_memory(4 * page), 1, 4 * page);
    uint64_t offset;

    cr_assert(heap_locate(memory + page, page, &offset));
    OK(heap_detach(pages_within(memory + page, page)));
    cr_assert_eq(pwrite(heap_file(), "late", 4, (off_t)offset), 4);
    cr_assert(is_filled(memory, 1, 4 * page));
    cr_assert_not(heap_locate(memory, page + 1, &offset));
    cr_assert(heap_locate(memory, page, &offset) && heap_locate(memory + 2 * page, page, &offset));
    REFUSED(aclrtMemset(memory + page, 4 * page, 0, 4 * page), "overrun");
}

Test(memory, a_block_with_detached_pages_is_not_handed_out_again)
{
    const size_t page = page_bytes();
    char *memory = new_device_memory(2 * page);

    OK(aclrtFree(memory));
    cr_assert_eq(new_device_memory(2 * page), memory);
    OK(heap_detach(pages_within(memory + page, page)));
    OK(aclrtFree(memory));
    cr_assert_geq((char *)new_device_memory(1), memory + 2 * page);
}

Test(memory, a_ranges_exclusive_pages_include_padding_but_no_other_data)
{
    const size_t page = page_bytes();
    char *memory = new_device_memory(2 * page + 100);
    struct page_range whole = heap_exclusive_pages(memory, 2 * page + 100);
    struct page_range inner = heap_exclusive_pages(memory + 1, 2 * page + 98);

    cr_assert(whole.start == memory && whole.end == memory + 3 * page);
    cr_assert(inner.start == memory + page && inner.end == memory + 2 * page);
    cr_assert_eq(page_range_bytes(heap_exclusive_pages(new_device_memory(100), 100)), 0);
}

Test(memory, only_device_memory_is_located)
{
    uint64_t offset;
    char stored = 0;
    char *memory = new_device_memory(100);

    memory[10] = 42;
    cr_assert(heap_locate(memory + 10, 90, &offset));
    cr_assert_eq(pread(heap_file(), &stored, 1, (off_t)offset), 1);
    cr_assert_eq(stored, 42);
    cr_assert_not(heap_locate(memory, SIZE_MAX, &offset));
    cr_assert_not(heap_locate(&stored, 1, &offset));
}

static char *seen_through(struct heap_view *view, const char *start, size_t bytes)
{
    uint64_t offset;
    char *seen;

    cr_assert(heap_locate(start, bytes, &offset));
    OK(heap_view_find(view, offset, bytes, &seen));
    cr_assert_neq(seen, start);
    return seen;
}

Test(memory, a_view_reaches_later_allocations_without_a_descriptor)
{
    struct heap_view *view;
    char *early = new_device_memory(100);
    int file = dup(heap_file());

    OK(heap_view_open(file, &view));
    close(file);

    char *seen_early = seen_through(view, early, 100);
    for (size_t bytes = 100 * MIB; bytes <= 400 * MIB; bytes *= 2) {
        char *late = new_device_memory(bytes);

        seen_through(view, late, bytes)[bytes - 1] = 7;
        cr_assert_eq(late[bytes - 1], 7);
        OK(aclrtFree(late));
    }
    early[0] = 9;
    cr_assert_eq(seen_early[0], 9);
    FAILS(heap_view_find(view, UINT64_MAX - 1, 8, &seen_early), LCAL_ERROR_INTERNAL, "has only");
    heap_view_close(view);
}

Test(memory, mappings_of_a_file_start_zeroed_and_share_writes)
{
    int file;
    char *first;
    char *second;

    OK(mapping_create_file("test", MIB, &file));
    OK(mapping_open(file, MIB, &first));
    OK(mapping_open(file, MIB, &second));
    descriptor_close(&file);
    cr_assert(is_filled(first, 0, MIB));
    first[MIB - 1] = 3;
    cr_assert_eq(second[MIB - 1], 3);
    mapping_close(first);
    mapping_close(second);
    mapping_close(NULL);
}

static bool allocates_after_running_out(void *resource)
{
    struct rlimit limit;
    void *memory;

    getrlimit(*(int *)resource, &limit);
    setrlimit(*(int *)resource, &(struct rlimit){0, limit.rlim_max});
    bool refused = aclrtMalloc(&memory, 1, 0) == ACL_ERROR_BAD_ALLOC && !memory &&
                   strstr(error_text(), "ulimit");
    setrlimit(*(int *)resource, &limit);
    return refused && aclrtMalloc(&memory, 1, 0) == ACL_SUCCESS;
}

Test(memory, running_out_is_an_error_and_not_a_signal)
{
    void *memory;

    FAILS(aclrtMalloc(&memory, SIZE_MAX, 0), ACL_ERROR_BAD_ALLOC, "the machine has");
    cr_assert(holds_in_child(allocates_after_running_out, &(int){RLIMIT_NOFILE}));
    cr_assert(holds_in_child(allocates_after_running_out, &(int){RLIMIT_FSIZE}));
}

Test(memory, only_what_was_allocated_can_be_freed)
{
    char *device = new_device_memory(100);
    void *host;

    OK(aclrtMallocHost(&host, 100));
    REFUSED(aclrtFree(NULL), "pointer is null");
    REFUSED(aclrtFree(device + 1), "aclrtMalloc");
    REFUSED(aclrtFree(host), "aclrtMalloc");
    REFUSED(aclrtFreeHost(device), "aclrtMallocHost");
    OK(aclrtFree(device));
    OK(aclrtFreeHost(host));
    REFUSED(aclrtFree(device), "already freed");
    REFUSED(aclrtFreeHost(host), "already freed");
}

Test(memory, bad_sizes_and_kinds_are_refused)
{
    char host[200] = {0};
    char *device = new_device_memory(100);
    void *memory;

    REFUSED(aclrtMalloc(NULL, 1, 0), "pointer is null");
    REFUSED(aclrtMalloc(&memory, 0, 0), "size is 0");
    REFUSED(aclrtMalloc(&memory, 1, 6), "policy 6");
    REFUSED(aclrtMallocHost(&memory, 0), "size is 0");
    REFUSED(aclrtMemcpy(device, 100, host, 100, 5), "kind of copy 5");
    REFUSED(aclrtMemcpy(device, 99, host, 100, ACL_MEMCPY_DEFAULT), "do not fit");
    REFUSED(aclrtMemcpy(device, 100, NULL, 100, ACL_MEMCPY_DEFAULT), "source of 100 bytes is null");
    REFUSED(aclrtMemcpy(host, 200, device + 1, 100, ACL_MEMCPY_DEFAULT), "overrun");
    REFUSED(aclrtMemset(host, SIZE_MAX, 0, SIZE_MAX), "no destination can have");
    OK(aclrtMemcpy(NULL, 0, NULL, 0, ACL_MEMCPY_DEFAULT));
    OK(aclrtFree(device));
    REFUSED(aclrtMemset(device, 100, 0, 100), "freed");
}

Test(memory, queued_copies_and_fills_agree_with_libc_also_when_overlapping)
{
    const size_t room = 4 * MIB;
    const size_t bytes = 3 * MIB + 5;
    aclrtStream stream = new_stream();
    char *device = new_device_memory(room);
    char *expected = malloc(room);
    unsigned seed = 2;

    for (size_t index = 0; index < room; index++)
        expected[index] = (char)rand_r(&seed);
    OK(aclrtMemcpy(device, room, expected, room, ACL_MEMCPY_HOST_TO_DEVICE));
    OK(aclrtMemcpyAsync(device + 77, bytes, device, bytes, ACL_MEMCPY_DEFAULT, stream));
    OK(aclrtMemcpyAsync(device, bytes, device + 999, bytes, ACL_MEMCPY_DEFAULT, stream));
    OK(aclrtMemsetAsync(device + 2 * MIB + 1, room, 0x5a, MIB + 3, stream));
    memmove(expected + 77, expected, bytes);
    memmove(expected, expected + 999, bytes);
    memset(expected + 2 * MIB + 1, 0x5a, MIB + 3);
    OK(aclrtDestroyStream(stream));
    cr_assert_eq(memcmp(device, expected, room), 0);
    free(expected);
}
