#include "control/thread.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/descriptor.h"
#include "base/fork.h"
#include "base/thread.h"
#include "control/nameplate.h"
#include "control/status_socket.h"

#define PAUSE_WITHOUT_MEMORY (20 * MILLISECOND)

/* Locks are taken in this order, and then a mux's. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* to start or end the thread */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER; /* the thread's, but while it waits */
static struct control_mux *muxes;
static pthread_t thread;
static int wakeup = -1;
static struct status_socket status_socket;

static void forget_in_child(void)
{
    life_lock = list_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    muxes = NULL;
    wakeup = -1;
}
RUN_IN_FORKED_CHILD(forget_in_child)

/* Returns the deadline. The wakeup comes first in the list, and the status socket last. */
static int64_t prepare(struct poll_list *polls)
{
    int64_t deadline = NEVER;

    polls->count = 0;
    if (!poll_list_add(polls, wakeup, POLLIN))
        deadline = clock_now() + PAUSE_WITHOUT_MEMORY;
    for (struct control_mux *mux = muxes; mux; mux = mux->next) {
        pthread_mutex_lock(&mux->lock);
        int64_t due = control_mux_advance(mux);
        int64_t survey_due = survey_advance(mux, &status_socket.results);
        int64_t loop_due = event_loop_prepare(&mux->loop, polls);
        deadline = MIN(MIN(deadline, due), MIN(survey_due, loop_due));
        pthread_mutex_unlock(&mux->lock);
    }

    int64_t status_due = status_socket_prepare(&status_socket, polls);
    return MIN(deadline, status_due);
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
    if (polls->count && polls->at[polls->count - 1].revents)
        status_socket_serve(&status_socket, muxes);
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

static void close_descriptors(void)
{
    descriptor_close(&wakeup);
    status_socket_close(&status_socket);
}

static int start(void)
{
    wakeup = descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (wakeup < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot make an eventfd");
    status_socket_open(&status_socket);

    int code = thread_start(&thread, "lccl-control", run, NULL);
    if (code)
        close_descriptors();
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
        mux->nameplate = nameplate_make(NAMEPLATE_MEMBER, mux->token, mux->rank, mux->size);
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
    nameplate_remove(mux->nameplate);
    if (!muxes) {
        pthread_join(thread, NULL);
        close_descriptors();
    }
    pthread_mutex_unlock(&life_lock);
}
