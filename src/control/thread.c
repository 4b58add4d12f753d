#include "control/thread.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/descriptor.h"
#include "base/fork.h"
#include "base/thread.h"

#define PAUSE_WITHOUT_MEMORY (20 * MILLISECOND)

/* Locks are taken in this order, and then a mux's. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* to start or end the thread */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER; /* the thread's, but while it waits */
static struct control_mux *muxes;
static pthread_t thread;
static int wakeup = -1;

static void forget_in_child(void)
{
    life_lock = list_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    muxes = NULL;
    wakeup = -1;
}
RUN_IN_FORKED_CHILD(forget_in_child)

/* Returns the deadline. */
static int64_t prepare(struct poll_list *polls)
{
    int64_t deadline = NEVER;

    polls->count = 0;
    if (!poll_list_add(polls, wakeup, POLLIN))
        deadline = clock_now() + PAUSE_WITHOUT_MEMORY;
    for (struct control_mux *mux = muxes; mux; mux = mux->next) {
        pthread_mutex_lock(&mux->lock);
        int64_t due = control_mux_advance(mux);
        deadline = MIN(deadline, MIN(due, event_loop_prepare(&mux->loop, polls)));
        pthread_mutex_unlock(&mux->lock);
    }
    return deadline;
}

static void dispatch(const struct poll_list *polls)
{
    if (polls->count && polls->at[0].revents)
        eventfd_read(wakeup, &(eventfd_t){0});
    for (struct control_mux *mux = muxes; mux; mux = mux->next) {
        pthread_mutex_lock(&mux->lock);
        if (event_loop_dispatch(&mux->loop, polls))
            pthread_cond_broadcast(&mux->changed);
        pthread_mutex_unlock(&mux->lock);
    }
}

static void *run(void *unused)
{
    struct poll_list polls = {0};

    pthread_mutex_lock(&list_lock);
    while (muxes) {
        int64_t deadline = prepare(&polls);

        pthread_mutex_unlock(&list_lock);
        poll_list_wait(&polls, deadline);
        pthread_mutex_lock(&list_lock);
        dispatch(&polls);
    }
    pthread_mutex_unlock(&list_lock);
    free(polls.at);
    return unused;
}

static int start(void)
{
    wakeup = descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (wakeup < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot make an eventfd");

    int code = thread_start(&thread, "lccl-control", run, NULL);
    if (code)
        descriptor_close(&wakeup);
    return code;
}

void control_thread_wake(const struct control_mux *mux)
{
    if (mux->is_served)
        eventfd_write(wakeup, 1);
}

static void set_served(struct control_mux *mux, bool is_served)
{
    pthread_mutex_lock(&mux->lock);
    mux->is_served = is_served;
    pthread_mutex_unlock(&mux->lock);
    eventfd_write(wakeup, 1);
}

int control_thread_serve(struct control_mux *mux)
{
    pthread_mutex_lock(&life_lock);
    pthread_mutex_lock(&list_lock);
    int code = muxes ? 0 : start();
    if (!code) {
        mux->next = muxes;
        muxes = mux;
        set_served(mux, true);
    }
    pthread_mutex_unlock(&list_lock);
    pthread_mutex_unlock(&life_lock);
    return code;
}

void control_thread_drop(struct control_mux *mux)
{
    struct control_mux **place = &muxes;

    if (!mux->is_served)
        return;
    pthread_mutex_lock(&life_lock);
    pthread_mutex_lock(&list_lock);
    while (*place != mux)
        place = &(*place)->next;
    *place = mux->next;
    set_served(mux, false);
    pthread_mutex_unlock(&list_lock);
    if (!muxes) {
        pthread_join(thread, NULL);
        descriptor_close(&wakeup);
    }
    pthread_mutex_unlock(&life_lock);
}
