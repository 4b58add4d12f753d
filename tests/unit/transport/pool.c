/* A pool's bookkeeping, with readers that are no more than their counts. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "transport/shm/pool.h"

#define HALF (64 * KIB)

enum { READERS = 3, EVERY_READER = (1 << READERS) - 1 };

static struct pool pool = {.half_bytes = HALF};
static struct link links[READERS];
static struct pool_reader readers[READERS];
static uint64_t posted[READERS];
static _Atomic uint64_t released[READERS];

static void add_readers(void)
{
    for (int i = 0; i < READERS; i++)
        readers[i] = (struct pool_reader){.link = &links[i], .released = &released[i]};
}

TestSuite(pool, .init = add_readers, .timeout = 60);

static const struct link *blocker_of(size_t bytes)
{
    uint64_t offset;

    return pool_reserve(&pool, bytes, &offset);
}

/* `recipients` has a bit for each reader. Gives the message's offset. */
static uint64_t stage(size_t bytes, int recipients)
{
    uint64_t offset;

    cr_assert_null(pool_reserve(&pool, bytes, &offset));
    for (int i = 0; i < READERS; i++)
        if (recipients >> i & 1)
            pool_post(&pool, offset, bytes, &readers[i], ++posted[i]);
    return offset;
}

Test(pool, messages_follow_each_other_on_cache_lines_whoever_reads_them)
{
    cr_expect_eq(stage(100, 1), 0);
    cr_expect_eq(stage(64, EVERY_READER), 128);
    cr_expect_eq(stage(65, 2), 192);
}

Test(pool, a_reservation_stands_even_if_the_other_half_is_released_meanwhile)
{
    uint64_t first, again;

    stage(HALF, 1);
    stage(HALF / 2, 2);
    cr_assert_null(pool_reserve(&pool, KIB, &first));
    released[0] = posted[0];
    cr_assert_null(pool_reserve(&pool, KIB, &again));
    cr_expect_eq(again, first);
}

Test(pool, a_laggard_blocks_only_once_the_other_half_is_full_and_is_named)
{
    stage(HALF, EVERY_READER);
    released[0] = released[2] = 1;
    for (size_t used = 0; used < HALF; used += KIB)
        cr_assert_eq(stage(KIB, 1), HALF + used);
    cr_expect_eq(blocker_of(KIB), &links[1]);
    released[1] = 1;
    cr_expect_eq(stage(KIB, 1), 0);
}

Test(pool, a_half_is_free_only_when_every_reader_has_released_its_last_message_there)
{
    stage(KIB, EVERY_READER);
    stage(HALF - KIB, EVERY_READER);
    stage(HALF, EVERY_READER);
    for (int left = READERS; left; left--) {
        const struct link *blocker = blocker_of(KIB);

        cr_assert(blocker);
        released[blocker - links] = 1;
        cr_assert_eq(blocker_of(KIB), blocker);
        released[blocker - links] = 2;
    }
    cr_expect_eq(stage(HALF, 1), 0);
}

Test(pool, readers_that_keep_up_leave_most_of_it_untouched)
{
    for (int i = 0; i < 1000; i++) {
        cr_assert_lt(stage(KIB, 1) % HALF, HALF / 4);
        released[0] = posted[0];
    }
}

/* The reference: for each line, the last message to each reader that lay there. */
Test(pool, no_order_of_events_overwrites_an_unread_message)
{
    static uint64_t holders[2 * HALF / CACHE_LINE][READERS];
    unsigned seed = 1;
    int waits = 0;

    for (int round = 0; round < 5000; round++) {
        size_t bytes = 1 + rand_r(&seed) % (HALF >> rand_r(&seed) % 8);
        int recipients = 1 + rand_r(&seed) % EVERY_READER;
        int reader = rand_r(&seed) % READERS;
        bool is_free = true;

        released[reader] += released[reader] < posted[reader];
        for (const struct link *blocker; (blocker = blocker_of(bytes)); waits++) {
            cr_assert_lt(released[blocker - links], posted[blocker - links]);
            released[blocker - links]++;
        }
        uint64_t offset = stage(bytes, recipients);
        cr_assert_leq(offset + bytes, 2 * HALF);
        for (size_t line = offset / CACHE_LINE; line * CACHE_LINE < offset + bytes; line++) {
            for (int i = 0; i < READERS; i++) {
                is_free &= holders[line][i] <= released[i];
                holders[line][i] = recipients >> i & 1 ? posted[i] : 0;
            }
        }
        cr_assert(is_free, "round %d", round);
    }
    cr_expect_gt(waits, 0);
}
