/* LCCL_TRACE_FILE, read back by a JSON parser. */
#include <criterion/criterion.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "lcal_queue.h"
#include "lcal_shmem.h"
#include "support/files.h"
#include "support/job.h"

TestSuite(timeline, .timeout = 120);

static json_t *events;

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static bool is_named(const json_t *event, const char *name)
{
    return strcmp(json_string_value(json_object_get(event, "name")), name) == 0;
}

/* The format allows no two events of a track to overlap in part, also when read as doubles. */
static void check_nesting(void)
{
    const double slack = 0.0005; /* half of the last digit */

    for (size_t i = 0; i < MIN(json_array_size(events), 1000); i++) {
        const json_t *one = json_array_get(events, i);
        double start = number_of(one, "ts");
        double end = start + number_of(one, "dur");

        cr_assert(nextafter(start, INFINITY) - start < slack, "%f is too large to be exact", start);
        for (size_t j = 0; j < MIN(json_array_size(events), 1000); j++) {
            const json_t *other = json_array_get(events, j);
            double later = number_of(other, "ts");

            if (number_of(one, "tid") == number_of(other, "tid") && later > start &&
                later < end - slack && later + number_of(other, "dur") > end + slack)
                cr_assert_fail("events %zu and %zu cross", i, j);
        }
    }
}

static void trace(void (*body)(const struct rank *self), struct job job)
{
    static json_t *document;
    json_error_t error;

    files_provide("LCCL_TRACE_FILE", "");
    cr_assert(job_run(body, job));
    json_decref(document);
    document = json_load_file(getenv("LCCL_TRACE_FILE"), 0, &error);
    cr_assert(document, "line %d: %s", error.line, error.text);
    events = json_object_get(document, "traceEvents");
    check_nesting();
}

/* Counts the events of that name that lasted at least so many microseconds. */
static int count_events(const char *name, double least)
{
    int count = 0;

    for (size_t i = 0; i < json_array_size(events); i++)
        count += is_named(json_array_get(events, i), name) &&
                 number_of(json_array_get(events, i), "dur") >= least;
    return count;
}

/* Of the only event of that name. */
static const json_t *arguments_of(const char *name)
{
    size_t i = 0;

    cr_assert_eq(count_events(name, 0), 1, "%d events are '%s'", count_events(name, 0), name);
    while (!is_named(json_array_get(events, i), name))
        i++;
    return json_object_get(json_array_get(events, i), "args");
}

static void come_late(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream stream;

    /* On a stream, a call has had its first turn when it returns, so the others are waiting. */
    CHECK_OK(aclrtCreateStream(&stream));
    if (self->rank != 2)
        CHECK_OK(LcclBroadcast(NULL, 0, HCCL_DATA_TYPE_FP32, 2, comm, stream));
    rank_barrier(self);
    if (self->rank == 2) {
        usleep(1000000);
        CHECK_OK(LcclBroadcast(NULL, 0, HCCL_DATA_TYPE_FP32, 2, comm, stream));
    }
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, ranks_share_a_file_that_shows_who_was_waited_for)
{
    trace(come_late, (struct job){.size = 3});
    cr_expect_eq(count_events("thread_name", 0), 3);
    cr_expect_eq(count_events("Broadcast", 0), 3);
    cr_expect_eq(count_events("wait for rank 2", 1e5), 2);
    cr_expect_eq(count_events("wait for rank 0", 0) + count_events("wait for rank 1", 0), 0);
}

/* Rank 0 has a receive and a signal wait open together, and rank 1 ends them in the same order. */
static void send_and_signal_late(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream streams[2];
    uint64_t *heap;
    int values[3] = {0};

    CHECK_OK(LcalSymMalloc(comm, 64, (void **)&heap));
    for (int i = 0; i < 2; i++)
        CHECK_OK(aclrtCreateStream(&streams[i]));
    if (self->rank == 0) {
        CHECK_OK(LcclRecv(values, 3, HCCL_DATA_TYPE_INT32, LCCL_ANY_PEER, 7, comm, streams[0]));
        CHECK_OK(LcclWaitSignal(heap + 1, LCAL_CMP_GE, 5, comm, streams[1]));
    }
    rank_barrier(self);
    if (self->rank == 1) {
        usleep(200000);
        CHECK_OK(LcclSend(values, 3, HCCL_DATA_TYPE_INT32, 0, 7, comm, NULL));
        CHECK_OK(LcclPut(heap + 2, values, 4, 0, comm, NULL));
        CHECK_OK(LcclGet(values, heap + 3, 12, 0, comm, NULL));
    }
    CHECK_OK(aclrtDestroyStream(streams[0]));
    rank_barrier(self);
    if (self->rank == 1)
        CHECK_OK(LcclPutSignal(heap, values, 8, heap + 1, 5, LCAL_SIGNAL_SET, 0, comm, NULL));
    CHECK_OK(aclrtDestroyStream(streams[1]));
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, sends_and_one_sided_calls_show_their_peers_sizes_and_waits)
{
    for (enum job_backend backend = JOB_WINDOW; backend <= JOB_FABRIC; backend++) {
        trace(send_and_signal_late, (struct job){2, backend});
        cr_expect_eq(number_of(arguments_of("Send to rank 0"), "tag"), 7);
        cr_expect_eq(number_of(arguments_of("Recv from rank 1"), "bytes"), 12);
        cr_expect_eq(number_of(arguments_of("Put to rank 0"), "offset"), 16);
        cr_expect_eq(number_of(arguments_of("Get from rank 0"), "bytes"), 12);
        cr_expect_eq(number_of(arguments_of("PutSignal to rank 0"), "bytes"), 8);
        cr_expect_eq(number_of(arguments_of("WaitSignal"), "value"), 5);
        cr_expect_eq(count_events("Recv from rank 1", 1e5), 1);
        cr_expect_eq(count_events("WaitSignal", 1e5), 1);
    }
}

static void exchange_in_a_group(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    int sent = 0, received;

    CHECK_OK(LcclGroupStart());
    CHECK_OK(LcclSend(&sent, 1, HCCL_DATA_TYPE_INT32, !self->rank, self->rank, comm, NULL));
    CHECK_OK(LcclRecv(&received, 1, HCCL_DATA_TYPE_INT32, !self->rank, !self->rank, comm, NULL));
    CHECK_OK(LcclGroupEnd());
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, a_group_holds_its_sends_and_receives)
{
    trace(exchange_in_a_group, (struct job){2});
    cr_expect_eq(count_events("Group", 0), 2);
    cr_expect_eq(number_of(arguments_of("Send to rank 0"), "tag"), 1);
    cr_expect_eq(number_of(arguments_of("Recv from rank 1"), "tag"), 1);
}

#define UNREADABLE "\xef\xbf\xbd"

/* As given, and as a parser must read it back. The last is cut in the middle of a character. */
static const char *const names[][2] = {
    {"a \"b\"},\\\n\t%s", "AllReduce: a \"b\"},\\\n\t%s"},
    {"é 梯度 \xf0\x9f\x98\x80", "AllReduce: é 梯度 \xf0\x9f\x98\x80"},
    {"\xff \xc0\x80", "AllReduce: " UNREADABLE " " UNREADABLE UNREADABLE},
    {"\xf4\x90\x80\x80", "AllReduce: " UNREADABLE UNREADABLE UNREADABLE UNREADABLE},
    {"\xed\xa0\x80", "AllReduce: " UNREADABLE UNREADABLE UNREADABLE},
    {"12345678901234567890123456789012345678901234567890123456789012é",
     "AllReduce: 12345678901234567890123456789012345678901234567890123456789012" UNREADABLE},
};

static LcclHandle prepare_sum(LcalCommPtr comm, const char *name)
{
    static float value;
    LcclOperation operation = LCCL_OPERATION_INIT;
    LcclHandle handle;

    operation.sendBuf = operation.recvBuf = &value;
    operation.count = 1;
    operation.name = name;
    CHECK_OK(LcclPrepare(&operation, comm, &handle));
    return handle;
}

static void run_named_operations(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    for (int i = 0; i < COUNT_OF(names); i++) {
        LcclHandle handle = prepare_sum(comm, names[i][0]);

        CHECK_OK(LcclCommit(handle));
        CHECK_OK(LcclRelease(handle));
    }
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, an_operations_name_stays_text_whatever_its_bytes)
{
    trace(run_named_operations, (struct job){1});
    for (int i = 0; i < COUNT_OF(names); i++)
        cr_expect_eq(number_of(arguments_of(names[i][1]), "number"), i + 1);
}

static void wait_alone(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    LcclHandle handle = prepare_sum(comm, "sum");

    if (self->rank == 0) {
        CHECK_OK(LcclCommit(handle));
        CHECK_ERROR(LcclWait(handle), LCAL_ERROR_TIMEOUT, "rank 1");
    }
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, a_call_that_failed_says_so)
{
    trace(wait_alone, (struct job){2, .environment = ENVIRONMENT("0:LCCL_TIMEOUT=0.3")});
    cr_expect(json_is_true(json_object_get(arguments_of("AllReduce: sum"), "failed")));
    cr_expect(json_is_true(json_object_get(arguments_of("Wait: sum"), "failed")));
}

static void crowd_the_tracks(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    aclrtStream streams[70];
    _Atomic uint64_t *signal;

    CHECK_OK(LcalSymMalloc(comm, sizeof(*signal), (void **)&signal));
    for (int i = 0; i < COUNT_OF(streams); i++) {
        CHECK_OK(aclrtCreateStream(&streams[i]));
        CHECK_OK(LcclWaitSignal((uint64_t *)signal, LCAL_CMP_EQ, 1, comm, streams[i]));
    }
    *signal = 1;
    for (int i = 0; i < COUNT_OF(streams); i++)
        CHECK_OK(aclrtDestroyStream(streams[i]));
    CHECK_OK(LcclPut((void *)signal, "x", 1, 0, comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, more_calls_at_once_than_tracks_do_no_harm)
{
    trace(crowd_the_tracks, (struct job){1});
    cr_expect_eq(count_events("thread_name", 0), 64);
    cr_expect_geq(count_events("WaitSignal", 0), 63);
    cr_expect_eq(count_events("Put to rank 0", 0), 1);
}

static void make_many_calls(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    for (int i = 0; i < 40000; i++)
        CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclBroadcast(NULL, 0, HCCL_DATA_TYPE_FP32, 0, comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(timeline, only_the_latest_events_are_kept)
{
    trace(make_many_calls, (struct job){.size = 1});
    cr_expect_eq(count_events("Barrier", 0), 32767);
    cr_expect_eq(count_events("Broadcast", 0), 1);
}

static void tick(int signal)
{
    (void)signal;
}

static void write_amid_signals(const struct rank *self)
{
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL) == 0);
    LcalCommPtr comm = rank_join(self);
    for (int i = 0; i < 5000; i++)
        CHECK_OK(LcclBarrier(comm, NULL));
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

Test(timeline, a_timer_signal_costs_no_rank_its_turn_to_write)
{
    trace(write_amid_signals, (struct job){2});
    cr_expect_eq(count_events("Barrier", 0), 2 * 5000);
}

static void tear_the_file(const struct rank *self)
{
    FILE *file = fopen(getenv("LCCL_TRACE_FILE"), "r+");

    for (int job = 0; job < 2; job++) {
        LcalCommPtr comm = rank_join(self);

        for (int i = 0; i < 3; i++)
            CHECK_OK(LcclBarrier(comm, NULL));
        CHECK_OK(LcclCommDestroy(comm));
        if (job == 0)
            CHECK(fseek(file, -20, SEEK_END) == 0 && ftruncate(fileno(file), ftell(file)) == 0);
    }
    fclose(file);
}

Test(timeline, a_job_adds_to_a_file_whose_last_writer_was_killed)
{
    trace(tear_the_file, (struct job){1});
    cr_expect_eq(count_events("Barrier", 0), 2 + 3);
}

static void name_another_file(const struct rank *self)
{
    static const char notes[] = "{\"mine\": [\n1\n]}\n"; /* it ends as a trace does */
    int file = files_provide("LCCL_TRACE_FILE", notes);
    char text[32] = "";
    LcalCommPtr comm;

    CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                "other than a trace");
    CHECK(pread(file, text, sizeof(text) - 1, 0) > 0 && strcmp(text, notes) == 0);
}

Test(timeline, a_file_that_is_no_trace_fails_init_and_is_left_alone)
{
    cr_assert(job_run(name_another_file, (struct job){.size = 1}));
}
