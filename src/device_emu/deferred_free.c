/* A free joins one queue, as a fence for each stream that has work; the last fence carries the
 * memory. What an earlier free waits for, a later one does too, so only the head needs a look. */
#include "device_emu/deferred_free.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/thread.h"
#include "device_emu/stream_state.h"

#define REAPING_INTERVAL (10 * MILLISECOND)
#define PATIENCE (2 * SECOND) /* of an allocation, for the next task before a free to end */

struct fence {
    struct stream *stream;
    uint64_t ticket;
    const struct allocator *allocator; /* null if it carries no memory */
    void *start;
    struct fence *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fence *head, *tail;
static bool has_reaper;

/* The lock is taken before the allocators' own, so holding it across a fork could deadlock. */
static void restart_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    head = tail = NULL;
    has_reaper = false;
}
RUN_IN_FORKED_CHILD(restart_in_child)

static void reap(void)
{
    while (head && stream_reached(head->stream, head->ticket)) {
        struct fence *fence = head;

        head = fence->next;
        if (fence->allocator)
            fence->allocator->release(fence->start);
        free(fence);
    }
}

static void *run_reaper(void *unused)
{
    for (bool needed = true; needed;) {
        clock_sleep(REAPING_INTERVAL);
        pthread_mutex_lock(&lock);
        reap();
        needed = has_reaper = head;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* If no thread can start, the next allocation or free reaps. */
static void start_reaper(void)
{
    pthread_t thread;

    has_reaper = thread_start(&thread, "lccl-reaper", run_reaper, NULL) == 0;
    if (has_reaper)
        pthread_detach(thread);
}

/* Leaves `last` alone if no stream has work. */
static int fence_streams(struct fence **last)
{
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (!stream_has_work(stream))
            continue;

        struct fence *fence = malloc(sizeof(*fence));
        if (!fence)
            return error_no_memory("a free that waits for queued work");
        *fence = (struct fence){stream, stream->submitted};
        *(head ? &tail->next : &head) = fence;
        *last = tail = fence;
    }
    return 0;
}

static int release_in_order(const struct allocator *allocator, void *start)
{
    struct fence *last = NULL;

    reap();
    TRY(fence_streams(&last));
    if (!last) {
        allocator->release(start);
        return 0;
    }
    last->allocator = allocator;
    last->start = start;
    if (!has_reaper)
        start_reaper();
    return 0;
}

/* Without memory for the fences, the block is never released. */
static int release(const struct allocator *allocator, void *start)
{
    pthread_mutex_lock(&lock);
    int code = release_in_order(allocator, start);
    pthread_mutex_unlock(&lock);
    return code;
}

int deferred_free(const struct allocator *allocator, void *start, struct fence **held)
{
    TRY(allocator->retire(start));
    if (!held)
        return release(allocator, start);

    struct fence *fence = malloc(sizeof(*fence));
    if (!fence)
        return error_no_memory("a free that waits for a group");
    *fence = (struct fence){.allocator = allocator, .start = start, .next = *held};
    *held = fence;
    return 0;
}

void deferred_free_resume(struct fence **held)
{
    for (struct fence *fence; (fence = *held); free(fence)) {
        *held = fence->next;
        release(fence->allocator, fence->start);
    }
}

/* Gives a copy of the first fence that stands, or one with no stream. */
static struct fence reap_and_look(void)
{
    pthread_mutex_lock(&lock);
    reap();
    struct fence first = head ? *head : (struct fence){0};
    pthread_mutex_unlock(&lock);
    return first;
}

/* False if the stream stalls. Keeps the thread's last error. */
static bool await_fence(const struct fence *fence)
{
    char cause[ERROR_TEXT_BYTES];
    int code = 0;

    snprintf(cause, sizeof(cause), "%s", error_text());
    for (uint64_t next; !code && (next = fence->stream->finished + 1) <= fence->ticket;)
        code = stream_wait(fence->stream, next, clock_now() + PATIENCE);
    error_format("%s", cause);
    return !code;
}

int deferred_free_allocate(const struct allocator *allocator, size_t bytes, void **start)
{
    for (;;) {
        struct fence first = reap_and_look();
        int code = allocator->allocate(bytes, start);

        if (code != LCAL_ERROR_OUT_OF_MEMORY || !first.stream)
            return code;
        if (!await_fence(&first))
            return error_set(code, "%s; freed memory is still held for queued work", error_text());
    }
}
