#include "base/clock.h"
#include "unit/device_emu/fixtures.h"

TestSuite(events, .timeout = 60);

static aclrtEventRecordedStatus status_of(aclrtEvent event)
{
    aclrtEventRecordedStatus status;

    OK(aclrtQueryEventStatus(event, &status));
    return status;
}

Test(events, an_event_completes_with_the_work_before_it_only)
{
    aclrtStream stream = new_stream();
    aclrtEvent event = new_event();
    struct gate before = {0};
    struct gate after = {0};

    cr_assert_eq(status_of(event), ACL_EVENT_RECORDED_STATUS_COMPLETE);
    OK(aclrtStreamWaitEvent(stream, event));
    gate_submit(inside(stream), &before);
    OK(aclrtRecordEvent(event, stream));
    gate_submit(inside(stream), &after);
    cr_assert_eq(status_of(event), ACL_EVENT_RECORDED_STATUS_NOT_READY);
    before.open = true;
    OK(aclrtSynchronizeEvent(event));
    cr_assert(before.passed);
    after.open = true;
    OK(aclrtDestroyStream(stream));
    cr_assert_eq(status_of(event), ACL_EVENT_RECORDED_STATUS_COMPLETE);
}

Test(events, a_stream_keeps_waiting_when_the_event_is_recorded_again_or_destroyed)
{
    aclrtStream producer = new_stream();
    aclrtStream consumer = new_stream();
    aclrtEvent event = new_event();
    struct gate gate = {0};

    gate_submit(inside(producer), &gate);
    OK(aclrtRecordEvent(event, producer));
    OK(aclrtStreamWaitEvent(consumer, event));
    OK(aclrtRecordEvent(event, NULL));
    cr_assert_eq(status_of(event), ACL_EVENT_RECORDED_STATUS_COMPLETE);
    OK(aclrtDestroyEvent(event));
    cr_assert_eq(aclrtSynchronizeStreamWithTimeout(consumer, 10), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    gate.open = true;
    OK(aclrtSynchronizeStream(consumer));
    cr_assert(gate.passed);
}

Test(events, a_failure_reaches_later_events_and_the_streams_that_wait_for_them)
{
    aclrtStream producer = new_stream();
    aclrtStream consumer = new_stream();
    aclrtEvent before = new_event();
    aclrtEvent after = new_event();
    aclrtEventRecordedStatus status;
    struct gate gate = {.failure = "rank 1 is gone"};

    OK(aclrtRecordEvent(before, producer));
    gate_submit(inside(producer), &gate);
    OK(aclrtRecordEvent(after, producer));
    OK(aclrtStreamWaitEvent(consumer, after));
    gate.open = true;
    FAILS(aclrtSynchronizeStream(consumer), ACL_ERROR_FAILURE, "rank 1 is gone");
    FAILS(aclrtSynchronizeEvent(after), ACL_ERROR_FAILURE, "rank 1 is gone");
    FAILS(aclrtSynchronizeStream(producer), ACL_ERROR_FAILURE, "rank 1 is gone");
    FAILS(aclrtQueryEventStatus(after, &status), ACL_ERROR_FAILURE, "rank 1 is gone");
    OK(aclrtSynchronizeEvent(before));
    OK(aclrtRecordEvent(after, producer));
    OK(aclrtSynchronizeEvent(after));
}

Test(events, elapsed_time_spans_the_work_between_two_records)
{
    aclrtStream stream = new_stream();
    aclrtEvent start = new_event();
    aclrtEvent end = new_event();
    struct gate gate = {0};
    int64_t outer_start = clock_now();
    float ms;

    REFUSED(aclrtEventElapsedTime(&ms, start, end), "never been recorded");
    OK(aclrtRecordEvent(start, stream));
    OK(aclrtSynchronizeEvent(start));
    gate_submit(inside(stream), &gate);
    OK(aclrtRecordEvent(end, stream));
    REFUSED(aclrtEventElapsedTime(&ms, start, end), "not complete");
    clock_sleep(10 * MILLISECOND);
    gate.open = true;
    OK(aclrtSynchronizeEvent(end));
    OK(aclrtEventElapsedTime(&ms, start, end));
    cr_assert_geq(ms, 10);
    cr_assert_leq(ms, 1000 * clock_seconds(clock_now() - outer_start));
}

Test(events, bad_handles_are_refused)
{
    aclrtStream stream = new_stream();
    aclrtEventRecordedStatus status;
    aclrtEvent wrong[] = {new_event(), NULL, &status, stream};
    float ms;

    OK(aclrtDestroyEvent(wrong[0]));
    for (int index = 0; index < 4; index++) {
        REFUSED(aclrtDestroyEvent(wrong[index]), "aclrtCreateEvent");
        REFUSED(aclrtRecordEvent(wrong[index], stream), "aclrtCreateEvent");
        REFUSED(aclrtStreamWaitEvent(stream, wrong[index]), "aclrtCreateEvent");
        REFUSED(aclrtSynchronizeEvent(wrong[index]), "aclrtCreateEvent");
        REFUSED(aclrtQueryEventStatus(wrong[index], &status), "aclrtCreateEvent");
        REFUSED(aclrtEventElapsedTime(&ms, wrong[index], wrong[index]), "aclrtCreateEvent");
    }
}
