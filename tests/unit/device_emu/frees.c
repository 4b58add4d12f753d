/* Frees take effect in stream order. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "unit/device_emu/fixtures.h"
#include "unit/device_emu/resident.h"

TestSuite(frees, .timeout = 60);

static void *new_host_memory(size_t bytes)
{
    void *memory;

    OK(aclrtMallocHost(&memory, bytes));
    return memory;
}

/* The copy is on the stream that ends last, whichever of the two that is. */
static void copy_from_freed(void *(*allocate)(size_t), aclError (*release)(void *), int last)
{
    enum { BYTES = 4000 };
    aclrtStream streams[] = {new_stream(), new_stream()};
    struct gate gates[2] = {0};
    char expected[BYTES];
    char copy[BYTES] = {0};
    char *source = memcpy(allocate(BYTES), memset(expected, 1, BYTES), BYTES);

    for (int index = 0; index < 2; index++)
        gate_submit(inside(streams[index]), &gates[index]);
    OK(aclrtMemcpyAsync(copy, BYTES, source, BYTES, ACL_MEMCPY_DEFAULT, streams[last]));
    OK(release(source));
    REFUSED(release(source), "already freed");
    gates[!last].open = true;
    OK(aclrtDestroyStream(streams[!last]));

    char *next = memset(allocate(BYTES), 2, BYTES);
    gates[last].open = true;
    OK(aclrtDestroyStream(streams[last]));
    cr_assert_eq(memcmp(copy, expected, BYTES), 0);
    OK(release(next));
}

Test(frees, device_memory_lasts_until_the_work_on_every_stream_has_ended)
{
    for (int last = 0; last < 2; last++)
        copy_from_freed(new_device_memory, aclrtFree, last);
}

Test(frees, host_memory_lasts_until_the_work_on_every_stream_has_ended)
{
    for (int last = 0; last < 2; last++)
        copy_from_freed(new_host_memory, aclrtFreeHost, last);
}

Test(frees, the_pointer_is_refused_at_once_and_the_pages_go_with_no_further_call)
{
    aclrtStream stream = new_stream();
    struct gate earlier = {0};
    struct gate later = {0};
    char *memory = memset(new_device_memory(8 * MIB), 1, 8 * MIB);

    gate_submit(inside(stream), &earlier);
    OK(aclrtFree(memory));
    gate_submit(inside(stream), &later);
    REFUSED(aclrtMemset(memory, 1, 0, 1), "freed");
    cr_assert_geq(resident_bytes(), 8 * MIB);
    earlier.open = true;
    while (resident_bytes() >= 8 * MIB)
        clock_sleep(MILLISECOND);
    later.open = true;
    OK(aclrtDestroyStream(stream));
}

static void free_and_read(void *argument)
{
    char **memory = argument;

    if (aclrtFree(*memory) == ACL_SUCCESS && **memory == 1)
        *memory = NULL;
}

Test(frees, a_host_function_can_free_what_it_uses)
{
    aclrtStream stream = new_stream();
    char *memory = memset(new_device_memory(8 * MIB), 1, 8 * MIB);

    OK(aclrtLaunchHostFunc(stream, free_and_read, (void *)&memory));
    OK(aclrtDestroyStream(stream));
    cr_assert_null(memory);
}
