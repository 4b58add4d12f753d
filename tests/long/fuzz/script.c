#include "script.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"

enum { MAX_CONNECTIONS = 8, TYPES = 15, LONGEST_FRAME = 4096, FIRST_ENDING = 0x100 - 4 };

/* The bytes that follow it start the frame, and zeros make up the rest. */
struct event {
    uint8_t connection;
    uint8_t type;         /* or the state in which the connection ends */
    uint16_t frame_bytes; /* from LONGEST_FRAME on, it picks one of script_lengths */
    uint16_t given_bytes;
};

static const uint8_t *next;
static size_t left;
static int64_t now;
static bool listens;

void script_begin(const uint8_t *data, size_t bytes)
{
    next = data;
    left = bytes;
    now = SECOND;
}

static void take(void *target, size_t bytes)
{
    bytes = MIN(bytes, left);
    memcpy(target, next, bytes);
    next += bytes;
    left -= bytes;
}

struct connection *__real_event_loop_connect(struct event_loop *, const struct socket_address *);

struct connection *__wrap_event_loop_connect(struct event_loop *loop,
                                             const struct socket_address *address)
{
    struct connection *connection = __real_event_loop_connect(loop, address);

    connection->state = CONNECTION_AUTHENTICATED;
    connection->was_authenticated = connection->local = true;
    return connection;
}

struct connection *script_accept(struct event_loop *loop)
{
    struct connection *connection = __wrap_event_loop_connect(loop, &(struct socket_address){0});

    connection->is_initiator = false;
    return connection;
}

void __real_event_loop_serve(struct event_loop *, int64_t);

bool script_play(struct event_loop *loop)
{
    struct event event;

    if (left < sizeof(event))
        return false;
    take(&event, sizeof(event));
    int index = listens ? event.connection % MAX_CONNECTIONS : 0;
    if (index >= loop->count && !listens)
        return true;
    struct connection *connection =
        index < loop->count ? loop->connections[index] : script_accept(loop);
    struct frame frame = {event.type % TYPES,
                          event.frame_bytes < LONGEST_FRAME
                              ? event.frame_bytes
                              : script_lengths[event.frame_bytes % SCRIPT_LENGTHS]};
    char *body = calloc(1, frame.bytes + 1);

    take(body, MIN(event.given_bytes, frame.bytes));
    frame.data = body;
    if (event.type >= FIRST_ENDING)
        connection->state = CONNECTION_ENDED + event.type - FIRST_ENDING;
    else if (connection->state == CONNECTION_AUTHENTICATED)
        loop->calls->on_frame(loop->owner, connection, &frame);
    free(body);
    if (connection->state >= CONNECTION_ENDED)
        __real_event_loop_serve(loop, 0); /* which only reports the end */
    return true;
}

void __wrap_event_loop_serve(struct event_loop *loop, int64_t deadline)
{
    if (script_play(loop))
        return;
    script_finale(loop);
    now = deadline == NEVER ? now : MAX(now, deadline);
}

int __wrap_event_loop_listen(struct event_loop *loop, struct socket_address *address)
{
    (void)address;
    (void)loop;
    listens = true;
    return 0;
}

int __wrap_socket_connect(const struct socket_address *address)
{
    (void)address;
    errno = 0;
    return -1;
}

/* Reads what is sent, so that the sanitizer sees a frame that was freed too soon. */
ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    static char wire[MAX_FRAME_BYTES];

    (void)socket;
    (void)flags;
    if (bytes > sizeof(wire))
        abort();
    memcpy(wire, data, bytes);
    __asm__ volatile("" : : "r"(wire) : "memory");
    return (ssize_t)bytes;
}

int __wrap_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    (void)name;
    *thread = pthread_self();
    run(argument);
    return 0;
}

int __wrap_pthread_detach(pthread_t thread)
{
    (void)thread;
    return 0;
}

int __real_clock_gettime(clockid_t clock, struct timespec *time);

/* libFuzzer reads other clocks. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, time);
    *time = clock_timespec(now);
    return 0;
}

int __wrap_nanosleep(const struct timespec *span, struct timespec *rest)
{
    (void)rest;
    now += span->tv_sec * SECOND + span->tv_nsec;
    return 0;
}
