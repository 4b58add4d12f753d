#include <pthread.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/wait.h"
#include "device_emu/progress_thread.h"
#include "unit/device_emu/fixtures.h"

TestSuite(streams, .timeout = 60);

static int admitted;
static int polled_in_order;

static void take_number(void *state)
{
    *(int *)state = admitted++;
}

static int check_number(void *state, bool check_deadline)
{
    (void)check_deadline;
    polled_in_order += *(int *)state == polled_in_order;
    return PROGRESS_DONE;
}

Test(streams, tasks_run_in_order_while_the_queue_grows)
{
    aclrtStream stream = new_stream();
    struct task task = {check_number, take_number, &(int){0}, sizeof(int), 0};

    for (int length = 1; length <= 100; length++) {
        struct gate gate = {0};

        gate_submit(inside(stream), &gate);
        for (int index = 0; index < length; index++)
            OK(stream_submit(inside(stream), &task));
        cr_assert_eq(polled_in_order, admitted - length);
        gate.open = true;
        OK(aclrtSynchronizeStream(stream));
    }
    cr_assert_eq(polled_in_order, 5050);
}

static _Thread_local int polls_by_this_thread;

static int never_finish(void *state, bool check_deadline)
{
    (void)state;
    (void)check_deadline;
    polls_by_this_thread++;
    return PROGRESS_MOVED;
}

Test(streams, submitting_polls_only_a_small_first_task_and_only_once)
{
    struct stream *stream = inside(new_stream());

    OK(stream_submit(stream, &(struct task){.poll = never_finish}));
    OK(stream_submit(stream, &(struct task){.poll = never_finish}));
    OK(stream_submit(inside(new_stream()),
                     &(struct task){.poll = never_finish, .work_bytes = MIB}));
    cr_assert_eq(polls_by_this_thread, 1);
}

Test(streams, work_finishes_with_no_further_call_also_after_the_progress_thread_has_parked)
{
    struct stream *stream = inside(new_stream());

    for (int round = 0; round < 3; round++) {
        struct gate gate = {.work_bytes = round == 1 ? MIB : 0};

        gate_submit(stream, &gate);
        gate.open = true;
        sleep_until(&gate.passed);
        while (progress_thread_watched_streams)
            clock_sleep(MILLISECOND);
        cr_assert_not(stream_advance_all());
    }
}

Test(streams, a_wait_that_times_out_leaves_the_work_running)
{
    aclrtStream stream = new_stream();
    aclrtStreamStatus status;
    struct gate gate = {0};

    gate_submit(inside(stream), &gate);
    for (int ms = 0; ms <= 10; ms += 10)
        FAILS(aclrtSynchronizeStreamWithTimeout(stream, ms), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT,
              "1 of the stream's tasks");
    OK(aclrtStreamQuery(stream, &status));
    cr_assert_eq(status, ACL_STREAM_STATUS_NOT_READY);
    gate.open = true;
    OK(aclrtSynchronizeStreamWithTimeout(stream, -1));
    OK(aclrtStreamQuery(stream, &status));
    cr_assert_eq(status, ACL_STREAM_STATUS_COMPLETE);
}

static void raise_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

Test(streams, work_behind_a_failure_is_skipped_until_that_is_reported_once)
{
    aclrtStream stream = new_stream();
    aclrtStreamStatus status;
    struct gate gates[] = {{.failure = "rank 3 is 100%s late"}, {true, .failure = "second"}, {0}};
    atomic_bool called = false;
    char byte = 0;

    for (int index = 0; index < COUNT_OF(gates); index++)
        gate_submit(inside(stream), &gates[index]);
    OK(aclrtLaunchHostFunc(stream, raise_flag, &called));
    gates[0].open = gates[2].open = true;
    while (aclrtStreamQuery(stream, &status) == ACL_SUCCESS)
        cr_assert_eq(status, ACL_STREAM_STATUS_NOT_READY);
    OK(aclrtMemsetAsync(&byte, 1, 1, 1, stream));
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_FAILURE, "rank 3 is 100%s late");
    cr_assert_not(gates[1].polls || gates[2].polls || called || byte);
    OK(aclrtMemsetAsync(&byte, 1, 2, 1, stream));
    OK(aclrtSynchronizeStream(stream));
    cr_assert_eq(byte, 2);
}

Test(streams, destroying_finishes_the_work_and_tells_of_its_failure)
{
    aclrtStream stream = new_stream();
    struct gate gate = {.open = true, .failure = "unheard", .work_bytes = MIB};

    gate_submit(inside(stream), &gate);
    FAILS(aclrtDestroyStream(stream), ACL_ERROR_FAILURE, "unheard");
    OK(aclrtSynchronizeStream(new_stream()));
    REFUSED(aclrtSynchronizeStream(stream), "destroyed");
}

Test(streams, bad_handles_and_arguments_are_refused)
{
    aclrtStream destroyed = new_stream();
    aclrtStreamStatus status;
    aclrtEvent event = new_event();
    aclrtStream wrong[] = {destroyed, &status, event};

    OK(aclrtDestroyStream(destroyed));
    for (int index = 0; index < COUNT_OF(wrong); index++) {
        REFUSED(aclrtDestroyStream(wrong[index]), "aclrtCreateStream");
        REFUSED(aclrtStreamQuery(wrong[index], &status), "aclrtCreateStream");
        REFUSED(aclrtRecordEvent(event, wrong[index]), "aclrtCreateStream");
        REFUSED(aclrtMemsetAsync(&status, 1, 0, 1, wrong[index]), "aclrtCreateStream");
    }
    REFUSED(aclrtCreateStream(NULL), "stream is null");
    REFUSED(aclrtDestroyStream(NULL), "stream is null");
    REFUSED(aclrtLaunchHostFunc(NULL, NULL, NULL), "function is null");
    REFUSED(aclrtSynchronizeStreamWithTimeout(NULL, -2), "-2 ms");
}

static void block_until(void *flag)
{
    sleep_until(flag);
}

Test(streams, a_blocked_host_function_holds_up_its_own_stream_only)
{
    aclrtStream blocked = new_stream();
    aclrtStream other = new_stream();
    atomic_bool go = false;
    atomic_bool after = false;

    OK(aclrtLaunchHostFunc(blocked, block_until, &go));
    OK(aclrtLaunchHostFunc(blocked, raise_flag, &after));
    cr_assert_eq(aclrtSynchronizeStreamWithTimeout(blocked, 10), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    cr_assert_not(after);
    OK(aclrtLaunchHostFunc(other, raise_flag, &go));
    sleep_until(&after);
}

struct nested_calls {
    aclrtStream own;
    aclrtStream other;
    aclrtEvent event;
    atomic_bool flag;
    bool other_finished;
    int refusals;
};

static void call_the_library(void *argument)
{
    struct nested_calls *calls = argument;

    calls->other_finished = aclrtLaunchHostFunc(calls->other, raise_flag, &calls->flag) == 0 &&
                            aclrtSynchronizeStream(calls->other) == 0 && calls->flag;
    aclrtRecordEvent(calls->event, calls->own);
    calls->refusals += aclrtSynchronizeEvent(calls->event) == ACL_ERROR_INVALID_PARAM;
    calls->refusals += aclrtSynchronizeStream(calls->own) == ACL_ERROR_INVALID_PARAM;
    calls->refusals += aclrtSynchronizeDevice() == ACL_ERROR_INVALID_PARAM;
    calls->refusals += aclrtDestroyStream(calls->own) == ACL_ERROR_INVALID_PARAM;
}

Test(streams, a_host_function_may_wait_for_any_stream_but_its_own)
{
    OK(aclrtSetDevice(2));

    struct nested_calls calls = {.own = new_stream(), .other = new_stream(), .event = new_event()};
    OK(aclrtLaunchHostFunc(calls.own, call_the_library, &calls));
    OK(aclrtDestroyStream(calls.own));
    cr_assert(calls.other_finished);
    cr_assert_eq(calls.refusals, 4);
}

struct mutual_wait {
    aclrtStream other;
    atomic_bool *is_queued;
    aclError result;
};

static void wait_for_the_other(void *argument)
{
    struct mutual_wait *wait = argument;

    sleep_until(wait->is_queued);
    wait->result = aclrtSynchronizeStream(wait->other);
}

Test(streams, a_ring_of_host_functions_that_wait_for_each_other_is_refused)
{
    for (int count = 2; count <= 3; count++) {
        aclrtStream streams[] = {new_stream(), new_stream(), new_stream()};
        struct mutual_wait waits[3];
        atomic_bool is_queued = false;
        int refusals = 0;

        for (int i = 0; i < count; i++) {
            waits[i] = (struct mutual_wait){streams[(i + 1) % count], &is_queued};
            OK(aclrtLaunchHostFunc(streams[i], wait_for_the_other, &waits[i]));
        }
        is_queued = true;
        OK(aclrtSynchronizeDevice());
        for (int i = 0; i < count; i++)
            refusals += waits[i].result == ACL_ERROR_INVALID_PARAM;
        cr_assert_geq(refusals, 1);
    }
}

Test(streams, a_host_function_cannot_wait_for_a_stream_that_an_event_holds_behind_it)
{
    aclrtStream own = new_stream();
    aclrtEvent event = new_event();
    atomic_bool is_queued = false;
    struct mutual_wait wait = {new_stream(), &is_queued};

    OK(aclrtLaunchHostFunc(own, wait_for_the_other, &wait));
    OK(aclrtRecordEvent(event, own));
    OK(aclrtStreamWaitEvent(wait.other, event));
    is_queued = true;
    OK(aclrtSynchronizeDevice());
    cr_assert_eq(wait.result, ACL_ERROR_INVALID_PARAM);
}

static struct stream *default_of(int device)
{
    struct stream *stream;

    OK(stream_default(device, &stream));
    return stream;
}

Test(streams, calls_on_the_null_stream_follow_the_default_streams)
{
    struct gate gates[] = {{true, .work_bytes = MIB}, {true, "lost", .work_bytes = MIB}};
    atomic_bool called = false;

    cr_assert_eq(default_of(3), default_of(3));
    cr_assert_neq(default_of(3), default_of(4));
    gate_submit(default_of(3), &gates[0]);
    OK(aclrtLaunchHostFunc(NULL, raise_flag, &called));
    cr_assert(called && gates[0].passed);
    gate_submit(default_of(4), &gates[1]);
    FAILS(aclrtMemset(&called, 1, 0, 1), ACL_ERROR_FAILURE, "lost");
    FAILS(aclrtSynchronizeStream(NULL), ACL_ERROR_FAILURE, "lost");
    OK(aclrtSynchronizeStream(NULL));
}

static void *synchronize_null_twice(void *results)
{
    ((aclError *)results)[0] = aclrtSynchronizeStreamWithTimeout(NULL, 10);
    aclrtSetDevice(1);
    ((aclError *)results)[1] = aclrtSynchronizeStream(NULL);
    return NULL;
}

Test(streams, a_thread_with_a_device_does_not_wait_for_other_threads_default_streams)
{
    static struct gate never_opened;
    aclError results[2];
    pthread_t thread;

    gate_submit(default_of(0), &never_opened);
    OK(pthread_create(&thread, NULL, synchronize_null_twice, results));
    pthread_join(thread, NULL);
    cr_assert_eq(results[0], ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    cr_assert_eq(results[1], ACL_SUCCESS);
}

Test(streams, synchronising_a_device_waits_for_its_streams_only)
{
    static struct gate never_opened;
    struct gate gate = {.open = true, .work_bytes = MIB};

    gate_submit(inside(new_stream()), &never_opened);
    OK(aclrtSetDevice(1));
    gate_submit(inside(new_stream()), &gate);
    OK(aclrtSynchronizeDevice());
    cr_assert(gate.passed);
}
