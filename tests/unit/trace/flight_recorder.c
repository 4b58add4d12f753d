#include "trace/flight_recorder.h"

#include <criterion/criterion.h>

TestSuite(flight_recorder, .timeout = 60);

/* Call n has count n, but for the odd one. */
static struct recent_calls after(uint64_t calls, uint64_t odd)
{
    struct flight_recorder flight_recorder = {0};
    struct recent_calls recent;

    for (uint64_t number = 1; number <= calls; number++)
        flight_recorder_begin(&flight_recorder, number,
                              &(struct call){.count = number == odd ? 0 : number});
    flight_recorder_copy(&flight_recorder, &recent);
    return recent;
}

Test(flight_recorder, keeps_just_the_latest_calls)
{
    struct recent_calls recent = after(1000, 0);

    for (uint64_t number = 1000 - FLIGHT_RECORDER_CALLS + 1; number <= 1000; number++)
        cr_assert(recent_call(&recent, number)->count == (int64_t)number);
    cr_assert(!recent_call(&recent, 1000 - FLIGHT_RECORDER_CALLS) && !recent_call(&recent, 1001));
}

Test(flight_recorder, ranks_at_different_calls_find_where_they_parted)
{
    struct recent_calls ahead = after(300, 270);
    struct recent_calls behind = after(280, 0);
    struct recent_calls before_it = after(269, 0);

    cr_assert_eq(recent_first_difference(&ahead, &behind), 270);
    cr_assert_eq(recent_first_difference(&behind, &ahead), 270);
    cr_assert_eq(recent_first_difference(&ahead, &before_it), 0);
}
