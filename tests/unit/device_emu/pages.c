/* What becomes of freed blocks and their pages. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "unit/device_emu/fixtures.h"
#include "unit/device_emu/resident.h"

TestSuite(pages, .timeout = 60);

static int advice_count;
static char *advised_start, *advised_end; /* by the last call */

int __real_madvise(void *start, size_t bytes, int advice);

int __wrap_madvise(void *start, size_t bytes, int advice)
{
    advice_count++;
    advised_start = start;
    advised_end = advised_start + bytes;
    return __real_madvise(start, bytes, advice);
}

static void free_in_mixed_order(void **blocks, int count)
{
    unsigned seed = 1;

    for (; count; count--) {
        int index = rand_r(&seed) % count;

        if (aclrtFree(blocks[index]))
            cr_assert_fail("%s", error_text());
        blocks[index] = blocks[count - 1];
    }
}

static void fill_and_free(int count, size_t bytes)
{
    void **blocks = calloc(count, sizeof(*blocks));

    for (int index = 0; index < count; index++) {
        if (aclrtMalloc(&blocks[index], bytes, 0))
            cr_assert_fail("%s", error_text());
        memset(blocks[index], 1, bytes);
    }
    cr_assert_geq(resident_bytes(), count * bytes);
    free_in_mixed_order(blocks, count);
    cr_assert_lt(resident_bytes(), 5 * MIB);
    free((void *)blocks);
}

Test(pages, those_of_many_medium_blocks_are_returned)
{
    fill_and_free(500, 64 * KIB);
    fill_and_free(3000, 5000);
}

/* An allocator that searched its free blocks would need many times the deadline. */
Test(pages, those_of_very_many_tiny_blocks_are_returned)
{
    fill_and_free(300000, 100);
}

Test(pages, a_loop_of_one_block_keeps_them)
{
    fill_and_free(100, 100 * KIB);
    for (size_t bytes = 1; bytes <= MIB; bytes *= 32) {
        advice_count = 0;
        for (int round = 0; round < 100; round++)
            OK(aclrtFree(new_device_memory(bytes)));
        cr_assert_leq(advice_count, 2);
    }
}

Test(pages, the_slot_of_a_freed_small_block_is_used_again_before_new_pages)
{
    enum { COUNT = 3000, BYTES = 200 };
    static void *blocks[COUNT];

    for (int index = 0; index < COUNT; index++)
        blocks[index] = memset(new_device_memory(BYTES), 1, BYTES);

    size_t before = resident_bytes();
    for (int index = 0; index < COUNT; index += 2) {
        OK(aclrtFree(blocks[index]));
        REFUSED(aclrtFree(blocks[index]), "already freed");
    }
    for (int index = 0; index < COUNT; index += 2)
        memset(new_device_memory(BYTES), 2, BYTES);
    cr_assert_leq(resident_bytes(), before + 64 * KIB);
    for (int index = 1; index < COUNT; index += 2)
        cr_assert_null(memchr(blocks[index], 2, BYTES));
}

/* libfabric's cache of RDMA registrations watches madvise, and no call on the file. */
Test(pages, they_go_in_a_way_that_a_registration_cache_sees)
{
    char *memory = memset(new_device_memory(8 * MIB), 1, 8 * MIB);

    OK(aclrtFree(memory));
    cr_assert_lt(resident_bytes(), MIB);
    cr_assert(advised_start <= memory && advised_end >= memory + 8 * MIB);
}
