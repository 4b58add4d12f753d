/* Threads use shared streams and events at random. Each stream has a counter that only its tasks
 * touch, without atomics, so a task that is lost, repeated or out of order shows in the count, and
 * missing synchronisation shows under ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/wait.h"
#include "device_emu/stream.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s is false; the last error: %s\n", #condition, error_text());        \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

enum { THREADS = 4, LANES = 3, ROUNDS = 10000 };

static struct lane {
    aclrtStream stream;
    aclrtEvent event;
    long admitted;
    long finished;
    long host_calls;
    atomic_long launched;
} lanes[LANES];

struct step {
    struct lane *lane;
    long number;
    int turns;
};

static void admit_step(void *state)
{
    struct step *step = state;

    step->number = step->lane->admitted++;
}

static int poll_step(void *state, bool check_deadline)
{
    struct step *step = state;

    (void)check_deadline;
    CHECK(step->lane->finished == step->number);
    if (step->turns--)
        return step->turns % 2 ? PROGRESS_MOVED : PROGRESS_STUCK;
    step->lane->finished++;
    return PROGRESS_DONE;
}

static void submit_step(struct lane *lane, int turns, size_t work_bytes)
{
    struct step step = {.lane = lane, .turns = turns};
    struct task task = {poll_step, admit_step, &step, sizeof(step), work_bytes};
    struct stream *stream;

    CHECK(stream_find(lane->stream, &stream) == 0 && stream_submit(stream, &task) == 0);
}

static void count_host_call(void *argument)
{
    struct lane *lane = argument;

    lane->host_calls++;
    submit_step(lane, 0, 0);
}

static void use_a_passing_stream(aclrtEvent event, int value)
{
    aclrtStream stream;
    void *memory;

    CHECK(aclrtCreateStream(&stream) == 0 && aclrtMalloc(&memory, 100, 0) == 0);
    CHECK(aclrtStreamWaitEvent(stream, event) == 0);
    CHECK(aclrtMemsetAsync(memory, 100, value, 100, stream) == 0);
    CHECK(aclrtRecordEvent(event, stream) == 0 && aclrtDestroyStream(stream) == 0);
    CHECK(((char *)memory)[99] == value && aclrtFree(memory) == 0);
}

static void act(unsigned *seed)
{
    struct lane *lane = &lanes[rand_r(seed) % LANES];
    aclrtEvent event = lanes[rand_r(seed) % LANES].event;
    aclrtStreamStatus status;

    switch (rand_r(seed) % 16) {
    case 0:
        CHECK(aclrtSynchronizeStream(lane->stream) == 0);
        break;
    case 1:
        CHECK(aclrtRecordEvent(event, lane->stream) == 0);
        break;
    case 2:
        CHECK(aclrtStreamWaitEvent(lane->stream, event) == 0);
        break;
    case 3:
        CHECK(aclrtSynchronizeEvent(event) == 0);
        break;
    case 4:
        lane->launched++;
        CHECK(aclrtLaunchHostFunc(lane->stream, count_host_call, lane) == 0);
        break;
    case 5:
        CHECK(aclrtStreamQuery(lane->stream, &status) == 0);
        break;
    case 6:
        use_a_passing_stream(event, rand_r(seed) % 100);
        break;
    case 7:
        clock_sleep(rand_r(seed) % 200 * MICROSECOND);
        break;
    default:
        submit_step(lane, rand_r(seed) % 4, rand_r(seed) % 8 ? 0 : MIB);
    }
}

static void *run(void *seed)
{
    for (int round = 0; round < ROUNDS; round++)
        act(seed);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];

    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        CHECK(aclrtCreateStream(&lane->stream) == 0 && aclrtCreateEvent(&lane->event) == 0);
    for (int index = 0; index < THREADS; index++) {
        seeds[index] = index + 1;
        CHECK(pthread_create(&threads[index], NULL, run, &seeds[index]) == 0);
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        CHECK(aclrtDestroyStream(lane->stream) == 0 && aclrtDestroyEvent(lane->event) == 0);
        CHECK(lane->finished == lane->admitted && lane->host_calls == lane->launched);
    }
    return 0;
}
