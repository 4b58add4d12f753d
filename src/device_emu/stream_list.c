/* The process's streams: their lives, and the calls that concern several at once. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/handle.h"
#include "device_emu/device.h"
#include "device_emu/heap.h"
#include "device_emu/host_thread.h"
#include "device_emu/progress_thread.h"
#include "device_emu/stream_state.h"

struct stream *_Atomic stream_list;

/* Never held while a task or a host function is waited for. */
FORK_SAFE_MUTEX(lock)
static struct stream *spare_streams;
static atomic_bool any_default_stream;

static void restart_in_child(void)
{
    stream_list = NULL;
    spare_streams = NULL;
    any_default_stream = false;
    progress_thread_forget();
}
RUN_IN_FORKED_CHILD(restart_in_child)

static int add_spare_stream(void)
{
    struct stream *stream = aligned_alloc(CACHE_LINE, sizeof(*stream));

    if (!stream)
        return error_no_memory("a stream");
    *stream = (struct stream){.next = stream_list, .slots = 1};
    stream->head = stream->tail = stream->first_slot.next = &stream->first_slot;
    stream_list = spare_streams = stream;
    return 0;
}

static int open_stream(enum stream_role role, int device, struct stream **opened)
{
    if (!spare_streams)
        TRY(add_spare_stream());
    TRY(progress_thread_hold());

    struct stream *stream = *opened = spare_streams;
    spare_streams = stream->next_spare;
    stream->device = device;
    stream->submitter = pthread_self();
    stream->wakes_progress_thread = true;
    stream->role = role;
    return 0;
}

/* Returns a failure that is left. */
static int close_stream(struct stream *stream)
{
    while (!stream_retire(stream))
        stream_wait(stream, stream->submitted, NEVER);
    host_thread_stop(stream);

    int code = stream_report(stream, stream->submitted, true);
    pthread_mutex_lock(&lock);
    stream->next_spare = spare_streams;
    spare_streams = stream;
    progress_thread_release();
    pthread_mutex_unlock(&lock);
    return code;
}

int stream_create(void **handle)
{
    struct stream *stream;

    pthread_mutex_lock(&lock);
    int code = open_stream(STREAM_CREATED, device_current(), &stream);
    pthread_mutex_unlock(&lock);
    TRY(code);
    code = handle_open(HANDLE_STREAM, stream, handle);
    if (code)
        close_stream(stream);
    return code;
}

static int refuse(void *handle)
{
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                     "the stream %p is destroyed, or did not come from aclrtCreateStream in this "
                     "process",
                     handle);
}

int stream_find(void *handle, struct stream **stream)
{
    *stream = handle_find(HANDLE_STREAM, handle);
    return *stream ? 0 : refuse(handle);
}

int stream_destroy(void *handle)
{
    struct stream *stream;

    TRY(stream_find(handle, &stream));
    /* The handle stays live meanwhile, for host functions that submit more. */
    while (stream_has_work(stream))
        TRY(stream_wait(stream, stream->submitted, NEVER));
    return handle_close(HANDLE_STREAM, handle) ? close_stream(stream) : refuse(handle);
}

static struct stream *find_default(int device)
{
    struct stream *stream = stream_list;

    while (stream && (stream->role != STREAM_DEFAULT || stream->device != device))
        stream = stream->next;
    return stream;
}

int stream_default(int device, struct stream **stream)
{
    *stream = find_default(device);
    if (*stream)
        return 0;
    pthread_mutex_lock(&lock);
    *stream = find_default(device);
    int code = *stream ? 0 : open_stream(STREAM_DEFAULT, device, stream);
    any_default_stream = true;
    pthread_mutex_unlock(&lock);
    return code;
}

static bool is_own_default(struct stream *stream)
{
    return stream->role == STREAM_DEFAULT &&
           (stream->device == device_chosen() || pthread_equal(stream->submitter, pthread_self()));
}

static bool has_own_default(void)
{
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (is_own_default(stream))
            return true;
    }
    return device_chosen() != DEVICE_UNSET;
}

/* The streams that one call waits for. */
struct scope {
    bool all_defaults; /* besides the thread's own */
    int device;        /* whose created streams count, or DEVICE_UNSET */
};

static bool in_scope(struct stream *stream, struct scope scope)
{
    if (stream->role == STREAM_CREATED)
        return stream->device == scope.device;
    return is_own_default(stream) || (scope.all_defaults && stream->role == STREAM_DEFAULT);
}

/* Of several failures, the oldest stream's is returned. */
static int report_scope(struct scope scope, bool forget)
{
    int code = 0;

    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (in_scope(stream, scope) && stream_report(stream, stream->finished, forget))
            code = STREAM_ERROR_TASK;
    }
    return code;
}

static int wait_for_scope(struct scope scope, int64_t deadline, bool forget)
{
    for (struct stream *stream = stream_list; stream; stream = stream->next) {
        if (in_scope(stream, scope))
            TRY(stream_wait(stream, stream->submitted, deadline));
    }
    return report_scope(scope, forget);
}

static struct scope null_scope(void)
{
    return (struct scope){.all_defaults = !has_own_default(), .device = DEVICE_UNSET};
}

int stream_synchronize_null(int64_t deadline)
{
    return any_default_stream ? wait_for_scope(null_scope(), deadline, true) : 0;
}

int stream_follow_null(void)
{
    struct scope own = {.device = DEVICE_UNSET};

    return any_default_stream ? wait_for_scope(own, NEVER, false) : 0;
}

int stream_synchronize_device(int device)
{
    struct scope scope = null_scope();

    scope.device = device;
    return wait_for_scope(scope, NEVER, true);
}

static int query_null(bool *complete)
{
    struct scope scope = null_scope();

    *complete = true;
    for (struct stream *stream = stream_list; stream; stream = stream->next)
        *complete &= !in_scope(stream, scope) || !stream_has_work(stream);
    return *complete ? report_scope(scope, false) : 0;
}

int stream_query(struct stream *stream, bool *complete)
{
    /* A program that asks in a loop may leave the progress thread no time. */
    if (!stream || stream_has_work(stream))
        stream_advance_all();
    if (!stream)
        return query_null(complete);
    *complete = !stream_has_work(stream);
    return *complete ? stream_report(stream, stream->finished, false) : 0;
}

bool memory_survives_exit(const void *pointer)
{
    return !pointer || heap_locate(pointer, 1, &(uint64_t){0}) || dladdr(pointer, &(Dl_info){0});
}

void stream_finish_at_exit(void)
{
    for (struct stream *stream = stream_list; stream; stream = stream->next)
        if (stream_has_work(stream) && !stream_survives_exit(stream))
            return;
    for (struct stream *stream = stream_list; stream; stream = stream->next)
        stream_wait(stream, stream->submitted, NEVER);
}
