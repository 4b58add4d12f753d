#include "device_emu/host_thread.h"

#include <fenv.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/thread.h"
#include "device_emu/device.h"
#include "device_emu/stream_state.h"

struct host_thread {
    struct stream *stream;
    pthread_t thread;
    sem_t bell;
    struct host_call *call; /* null tells the thread to end */
};

/* A task's state. It stays in its slot until the task is done. */
struct host_call {
    struct host_thread *host;
    void (*function)(void *);
    void *argument;
    fenv_t float_mode; /* of the thread that queued it */
    bool handed_over;
    atomic_bool returned;
};

static _Thread_local struct stream *served;

struct stream *host_thread_stream(void)
{
    return served;
}

static struct host_call *next_call(struct host_thread *host)
{
    while (sem_wait(&host->bell))
        continue;
    return host->call;
}

static void *run(void *argument)
{
    struct host_thread *host = argument;

    served = host->stream;
    for (struct host_call *call; (call = next_call(host));) {
        device_choose(host->stream->device);
        fesetenv(&call->float_mode);
        call->function(call->argument);
        /* Released to the acquire in poll_call. */
        atomic_store_explicit(&call->returned, true, memory_order_release);
        /* That is sooner than a sleeper wakes. If another thread has the stream, it looks again. */
        if (!stream_turn(host->stream, false))
            doorbell_ring(&host->stream->doorbell);
    }
    return NULL;
}

static int poll_call(void *state, bool check_deadline)
{
    struct host_call *call = state;

    (void)check_deadline;
    if (!call->handed_over) {
        call->handed_over = true;
        call->host->call = call;
        sem_post(&call->host->bell);
        return PROGRESS_MOVED;
    }
    /* Acquires the release in run. */
    return atomic_load_explicit(&call->returned, memory_order_acquire) ? PROGRESS_DONE
                                                                       : PROGRESS_STUCK;
}

static int start(struct stream *stream)
{
    struct host_thread *host = calloc(1, sizeof(*host));

    if (!host)
        return error_no_memory("a stream's thread");
    host->stream = stream;
    sem_init(&host->bell, 0, 0);

    int code = thread_start(&host->thread, "lccl-host-func", run, host);
    if (code)
        free(host);
    else
        stream->host_thread = host;
    return code;
}

int stream_launch(struct stream *stream, void (*function)(void *), void *argument)
{
    stream_lock(stream);
    int code = stream->host_thread ? 0 : start(stream);
    struct host_call call = {stream->host_thread, function, argument};
    stream_unlock(stream);
    TRY(code);
    fegetenv(&call.float_mode);
    return stream_submit(
        stream, &(struct task){.poll = poll_call, .state = &call, .state_bytes = sizeof(call)});
}

void host_thread_stop(struct stream *stream)
{
    stream_lock(stream);
    struct host_thread *host = stream->host_thread;
    stream->host_thread = NULL;
    stream_unlock(stream);
    if (!host)
        return;
    host->call = NULL;
    sem_post(&host->bell);
    pthread_join(host->thread, NULL);
    sem_destroy(&host->bell);
    free(host);
}
