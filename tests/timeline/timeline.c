/* LCCL_TRACE_FILE, read back by a JSON parser. */
#include <criterion/criterion.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/files.h"
#include "harness/job.h"

TestSuite(timeline, .timeout = 120);

/* Counts the events of that name that lasted at least so many microseconds. */
static int count_events(const char *name, double least)
{
    json_error_t error;
    json_t *events = json_load_file(getenv("LCCL_TRACE_FILE"), 0, &error);
    int count = 0;

    cr_assert(events, "line %d: %s", error.line, error.text);
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);

        count += strcmp(json_string_value(json_object_get(event, "name")), name) == 0 &&
                 json_number_value(json_object_get(event, "dur")) >= least;
    }
    json_decref(events);
    return count;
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
    files_provide("LCCL_TRACE_FILE", "");
    cr_assert(job_run(come_late, (struct job){.size = 3}));
    cr_expect_eq(count_events("thread_name", 0), 3);
    cr_expect_eq(count_events("Broadcast", 0), 3);
    cr_expect_eq(count_events("wait for rank 2", 1e5), 2);
    cr_expect_eq(count_events("wait for rank 0", 0) + count_events("wait for rank 1", 0), 0);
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
    files_provide("LCCL_TRACE_FILE", "");
    cr_assert(job_run(make_many_calls, (struct job){.size = 1}));
    cr_expect_eq(count_events("Barrier", 0), 32767);
    cr_expect_eq(count_events("Broadcast", 0), 1);
}

static void name_another_file(const struct rank *self)
{
    int file = files_provide("LCCL_TRACE_FILE", "my notes\n");
    char text[32] = "";
    LcalCommPtr comm;

    CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), LCAL_ERROR_PARA_CHECK_FAIL,
                "other than a trace");
    CHECK(pread(file, text, sizeof(text) - 1, 0) > 0 && strcmp(text, "my notes\n") == 0);
}

Test(timeline, a_file_that_is_no_trace_fails_init_and_is_left_alone)
{
    cr_assert(job_run(name_another_file, (struct job){.size = 1}));
}
