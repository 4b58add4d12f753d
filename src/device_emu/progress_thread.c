/* The progress thread may share its core with the program, so each look costs the program some
 * microseconds. It looks ever more rarely while streams get along without it, and steps in only
 * when it finds one task at the head of a stream twice, with nobody synchronising. It stops
 * watching a stream that has long been idle, or has long been left to a thread that synchronises
 * it. */
#include "device_emu/progress_thread.h"

#include <semaphore.h>

#include "base/clock.h"
#include "base/thread.h"
#include "device_emu/stream_state.h"

enum {
    GRACE = 50 * MICROSECOND, /* for the program to start synchronising */
    MAX_INTERVAL = 2 * MILLISECOND,
    WATCH_TIME = 20 * MILLISECOND,
};

/* What a look found, the most urgent last. */
enum finding { FOUND_NOTHING, FOUND_WAITING, FOUND_STUCK, FOUND_MOVING };

atomic_int progress_thread_watched_streams;

static pthread_t thread;
static sem_t bell;               /* ends a rest */
static struct doorbell doorbell; /* ends a wait for a stuck task */
static atomic_bool stopping;
static int holders;

void progress_thread_wake(void)
{
    sem_post(&bell);
    doorbell_ring(&doorbell);
}

void progress_thread_watch(struct stream *stream)
{
    stream_lock(stream);
    bool first = !atomic_exchange(&stream->watched, true) && progress_thread_watched_streams++ == 0;
    stream_unlock(stream);
    if (first)
        sem_post(&bell);
    doorbell_ring(&doorbell);
}

/* Either this sees a new task, or its submitter sees that nobody is watching. Likewise for a thread
 * that stops synchronising. */
static void stop_watching(struct stream *stream)
{
    stream_lock(stream);
    stream->watched = false;
    if (!stream->synchronizers && stream_has_work(stream))
        stream->watched = true;
    else
        progress_thread_watched_streams--;
    stream_unlock(stream);
}

static enum finding look_at(struct stream *stream, int64_t now)
{
    uint64_t finished = stream->finished;
    bool idle = finished == stream->submitted;
    bool waiting = !idle && !stream->synchronizers;

    if (finished != stream->seen_finished || idle != stream->seen_idle)
        stream->head_since = now;
    stream->seen_idle = idle;
    if (finished != stream->seen_finished || waiting != stream->seen_waiting) {
        stream->seen_finished = finished;
        stream->seen_waiting = waiting;
        stream->seen_since = now;
    }
    if (!waiting) {
        stream->taken_over = false;
        if (now - stream->head_since >= WATCH_TIME)
            stop_watching(stream);
        waiter_look_within(MAX_INTERVAL);
        return FOUND_NOTHING;
    }
    if (!stream->taken_over && now - stream->seen_since < GRACE) {
        waiter_look_within(GRACE);
        return FOUND_WAITING;
    }
    stream->taken_over = true;
    stream->wakes_progress_thread = true;
    return stream_turn(stream, true) ? FOUND_MOVING : FOUND_STUCK;
}

static enum finding look(void)
{
    int64_t now = clock_now();
    enum finding most = FOUND_NOTHING;

    waiter_listen(&doorbell);
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        enum finding finding = stream->watched ? look_at(stream, now) : FOUND_NOTHING;

        most = MAX(most, finding);
    }
    return most;
}

/* True if the bell rang. */
static bool rest(int64_t duration)
{
    struct timespec end = clock_timespec(clock_now() + duration);

    if (!progress_thread_watched_streams)
        return sem_wait(&bell) == 0;
    return sem_clockwait(&bell, CLOCK_MONOTONIC, &end) == 0;
}

static void *run(void *unused)
{
    struct waiter waiter = {0};
    int64_t interval = GRACE;
    bool second_look = false;

    while (!stopping) {
        enum finding finding = look();

        if (finding == FOUND_STUCK)
            waiter_pause(&waiter);
        else
            waiter_reset(&waiter);
        if (finding >= FOUND_STUCK) {
            interval = GRACE;
            continue;
        }
        /* Only one early look in a row: a busy stream shows another waiting task each time. */
        second_look = finding == FOUND_WAITING && !second_look;
        bool rang = rest(second_look ? GRACE : interval);
        interval = rang ? GRACE : MIN(2 * interval, MAX_INTERVAL);
    }
    return unused;
}

int progress_thread_hold(void)
{
    if (!holders) {
        sem_init(&bell, 0, 0);
        stopping = false;
        TRY(thread_start(&thread, "lccl-progress", run, NULL));
    }
    holders++;
    return 0;
}

void progress_thread_release(void)
{
    if (--holders)
        return;
    stopping = true;
    progress_thread_wake();
    pthread_join(thread, NULL);
    for (struct stream *stream = stream_list; stream; stream = stream->next)
        stream->watched = false;
    progress_thread_watched_streams = 0;
}

void progress_thread_forget(void)
{
    holders = 0;
    progress_thread_watched_streams = 0;
}
