#include "trace/flight_recorder.h"

#include <criterion/criterion.h>

TestSuite(history, .timeout = 60);

/* Call n has count n, but for the odd one. */
static struct recent_calls after(uint64_t calls, uint64_t odd)
{
    struct history history = {0};
    struct recent_calls recent;

    for (uint64_t number = 1; number <= calls; number++)
        history_begin(&history, number, &(struct call){.count = number == odd ? 0 : number});
    history_copy(&history, &recent);
    return recent;
}

Test(history, keeps_just_the_latest_calls)
{
    struct recent_calls recent = after(1000, 0);

    for (uint64_t number = 1000 - HISTORY_CALLS + 1; number <= 1000; number++)
        cr_assert(recent_call(&recent, number)->count == (int64_t)number);
    cr_assert(!recent_call(&recent, 1000 - HISTORY_CALLS) && !recent_call(&recent, 1001));
}

Test(history, ranks_at_different_calls_find_where_they_parted)
{
    struct recent_calls ahead = after(300, 270);
    struct recent_calls behind = after(280, 0);
    struct recent_calls before_it = after(269, 0);

    cr_assert_eq(recent_first_difference(&ahead, &behind), 270);
    cr_assert_eq(recent_first_difference(&behind, &ahead), 270);
    cr_assert_eq(recent_first_difference(&ahead, &before_it), 0);
}
