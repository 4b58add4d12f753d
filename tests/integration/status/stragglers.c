/* The straggler of a job that is running, and the delays that it is found from. */
#include <limits.h>

#include "integration/status/ask.h"
#include "support/faults.h"
#include "trace/flight_recorder.h"

TestSuite(stragglers, .timeout = TEST_SECONDS);

/* The last rank is in no communicator. */
STATUS_TEST(stragglers, a_late_rank_is_named_while_the_calls_go_on, 9, ON_A_HOST_OF_ITS_OWN)
{
    enum { RANKS = 8, LATE = 5 };
    LcalUniqueId id = rank_share_id(self, 0);
    atomic_int *has_seen = self->scratch;
    LcalCommPtr comm;

    if (self->rank == RANKS) {
        ask_until("rank 5 (*) is most often last: in * of the latest [1-9][0-9][0-9] calls");
        *has_seen = true;
        return;
    }
    CHECK_OK(LcalCommInitRank(id, RANKS, self->rank, &comm));
    for (int32_t is_over = false; !is_over;) {
        if (self->rank == LATE)
            clock_sleep(3 * MILLISECOND);
        is_over = *has_seen;
        CHECK_OK(LcclAllReduce(&is_over, &is_over, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_MAX, comm,
                               NULL));
    }
    CHECK_OK(LcclCommDestroy(comm));
}

static struct flight_recorder recorder;
static struct delay delays[FLIGHT_RECORDER_DELAYS];

static void wait_in(uint64_t number, int microseconds)
{
    flight_recorder_begin(&recorder, number, &(struct call){0});
    flight_recorder_add_delay(&recorder, number, microseconds * MICROSECOND);
}

Test(stragglers, the_waits_of_a_call_add_up_and_short_ones_are_not_kept)
{
    uint64_t from;

    wait_in(1, 60);
    for (int i = 0; i < 3; i++)
        wait_in(2, 60);
    wait_in(3, 60);
    cr_assert_eq(flight_recorder_copy_delays(&recorder, delays, COUNT_OF(delays), &from), 1);
    cr_assert(from == 1 && delays->number == 2 && delays->microseconds == 180);
}

Test(stragglers, the_latest_delays_are_kept_past_four_billion_calls)
{
    const uint64_t last = (UINT64_C(1) << 32) + 100;
    uint64_t from;

    for (uint64_t number = last - 1000; number <= last; number += 2)
        wait_in(number, 500);
    cr_assert_eq(flight_recorder_copy_delays(&recorder, delays, INT_MAX, &from), COUNT_OF(delays));
    cr_assert_eq(from, last - 2 * (uint64_t)(COUNT_OF(delays) - 1));
    cr_assert_eq(delay_call(delays[COUNT_OF(delays) - 1], last), from);
    cr_assert_eq(flight_recorder_copy_delays(&recorder, delays, 3, &from), 3);
    cr_assert_eq(from, last - 4);
}
