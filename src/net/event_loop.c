#include "net/event_loop.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"

enum {
    MAX_UNAUTHENTICATED = 128,
    MAX_FRAMES_AT_ONCE = 16,
    SPARE_DESCRIPTORS = 64,
    CHECKS_PER_TIMEOUT = 10
};

/* The listeners come before these, and the connections after. */
enum { POLL_WAKEUP = LISTENER_COUNT, POLL_EXTRA, FIXED_POLLS };

/* Before eviction. A rank greets as it connects, but may be slow to answer on a busy host. */
#define SILENT_GRACE (100 * MILLISECOND)
#define GREETED_GRACE (2 * SECOND)
#define ACCEPT_PAUSE (20 * MILLISECOND)

void event_loop_init(struct event_loop *loop, const struct secret *secret,
                     const struct event_loop_calls *calls, void *owner)
{
    *loop = (struct event_loop){.calls = calls,
                                .owner = owner,
                                .secret = *secret,
                                .listeners = {-1, -1},
                                .wakeup = -1,
                                .extra_input = -1,
                                .host_timeout = options_host_timeout(),
                                .next_host_check = NEVER};
    tls_hold(secret->tls);
}

int event_loop_listen(struct event_loop *loop, struct socket_address *address)
{
    int *listener =
        &loop->listeners[address->any.sa_family == AF_UNIX ? LISTENER_LOCAL : LISTENER_TCP];
    char text[SOCKET_TEXT_BYTES];

    *listener = socket_listen(address);
    if (*listener >= 0)
        return 0;
    int cause = errno;
    int code =
        error_system(LCAL_ERROR_BOOTSTRAP, "cannot listen on %s", socket_describe(address, text));
    errno = cause;
    return code;
}

int event_loop_listen_on(struct event_loop *loop, int bound)
{
    loop->listeners[LISTENER_TCP] = socket_borrow_listener(bound);
    if (loop->listeners[LISTENER_TCP] < 0)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot listen on socket %d", bound);
    return 0;
}

void event_loop_stop_listening(struct event_loop *loop)
{
    for (int i = 0; i < LISTENER_COUNT; i++)
        descriptor_close(&loop->listeners[i]);
}

int event_loop_add_wakeup(struct event_loop *loop)
{
    loop->wakeup = descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return loop->wakeup < 0 ? error_system(LCAL_ERROR_INTERNAL, "cannot make an eventfd") : 0;
}

void event_loop_wake(struct event_loop *loop)
{
    eventfd_write(loop->wakeup, 1);
}

bool event_loop_lacks_descriptors(void)
{
    int probe = eventfd(0, EFD_CLOEXEC);
    bool lacking = probe < 0;

    descriptor_close(&probe);
    return lacking;
}

int event_loop_check_limit(const char *who, int ranks, int sockets_each)
{
    int needed = ranks * sockets_each + SPARE_DESCRIPTORS;
    struct rlimit limit;

    /* For a small job the spare ones would be most of the guess. It may as well try. */
    if (ranks < SPARE_DESCRIPTORS || getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        (rlim_t)needed <= limit.rlim_cur)
        return 0;
    return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                     "%s (pid %d) needs %d descriptors for %d ranks but may have %d; raise the "
                     "limit with ulimit -n",
                     who, (int)getpid(), needed, ranks, (int)limit.rlim_cur);
}

static int64_t host_check_interval(const struct event_loop *loop)
{
    return loop->host_timeout / CHECKS_PER_TIMEOUT;
}

static void check_hosts(struct event_loop *loop, int64_t now)
{
    loop->next_host_check = NEVER;
    for (int i = 0; i < loop->count; i++) {
        if (loop->connections[i]->local)
            continue;
        connection_check_host(loop->connections[i], loop->host_timeout);
        loop->next_host_check = now + host_check_interval(loop);
    }
}

static struct connection *add_connection(struct event_loop *loop, int socket, bool is_initiator,
                                         bool local)
{
    struct connection *connection = connection_open(socket, is_initiator, local, &loop->secret);

    if (!connection)
        return NULL;
    if (loop->count == loop->capacity) {
        int capacity = 2 * loop->capacity + 8;
        void *grown = realloc(loop->connections, capacity * sizeof(struct connection *));

        if (!grown) {
            connection_free(connection);
            return NULL;
        }
        loop->connections = grown;
        loop->capacity = capacity;
    }
    loop->connections[loop->count++] = connection;
    if (!local) {
        socket_keep_alive(connection->socket, host_check_interval(loop));
        loop->next_host_check =
            MIN(loop->next_host_check, connection->opened_at + host_check_interval(loop));
    }
    return connection;
}

struct connection *event_loop_connect(struct event_loop *loop, const struct socket_address *address)
{
    return add_connection(loop, socket_connect(address), true, address->any.sa_family == AF_UNIX);
}

/* Ends the unauthenticated connections that have had their chance; counts them all. */
static int count_unauthenticated(struct event_loop *loop, bool evict)
{
    int64_t now = clock_now();
    int unauthenticated = 0;

    for (int i = 0; i < loop->count; i++) {
        struct connection *connection = loop->connections[i];

        if (connection->is_initiator || connection->state >= CONNECTION_AUTHENTICATED)
            continue;
        unauthenticated++;
        if (evict && now - connection->opened_at >
                         (connection_has_heard(connection) ? GREETED_GRACE : SILENT_GRACE))
            connection_hang_up(connection);
    }
    return unauthenticated;
}

static void accept_connections(struct event_loop *loop, int which)
{
    int unauthenticated = count_unauthenticated(loop, false);

    for (; unauthenticated < MAX_UNAUTHENTICATED; unauthenticated++) {
        int socket = socket_accept(loop->listeners[which]);

        if (socket < 0 && (errno == EAGAIN || errno == ECONNABORTED))
            return;
        if (socket < 0 || !add_connection(loop, socket, false, which == LISTENER_LOCAL)) {
            loop->exhausted = unauthenticated ? loop->exhausted : errno;
            break;
        }
    }
    count_unauthenticated(loop, true);
    loop->accept_paused_until = clock_now() + ACCEPT_PAUSE;
}

static void read_frames(struct event_loop *loop, struct connection *connection)
{
    struct frame frame;

    for (int i = 0; i < MAX_FRAMES_AT_ONCE && connection_read(connection, &frame); i++)
        if (loop->calls && !connection->hanging_up)
            loop->calls->on_frame(loop->owner, connection, &frame);
}

/* True if there was any. */
static bool remove_ended(struct event_loop *loop)
{
    bool removed = false;

    for (int i = loop->count - 1; i >= 0; i--) {
        struct connection *connection = loop->connections[i];

        if (connection->state < CONNECTION_ENDED)
            continue;
        loop->connections[i] = loop->connections[--loop->count];
        if (loop->calls)
            loop->calls->on_close(loop->owner, connection);
        connection_free(connection);
        removed = true;
    }
    return removed;
}

static bool fill_polls(struct event_loop *loop, bool is_accept_paused)
{
    if (loop->poll_capacity < FIXED_POLLS + loop->count) {
        free(loop->polls);
        loop->polls = malloc((FIXED_POLLS + loop->capacity) * sizeof(struct pollfd));
        loop->poll_capacity = loop->polls ? FIXED_POLLS + loop->capacity : 0;
    }
    if (!loop->polls)
        return false;
    for (int i = 0; i < LISTENER_COUNT; i++)
        loop->polls[i] = (struct pollfd){is_accept_paused ? -1 : loop->listeners[i], POLLIN};
    loop->polls[POLL_WAKEUP] = (struct pollfd){loop->wakeup, POLLIN};
    loop->polls[POLL_EXTRA] = (struct pollfd){loop->extra_input, POLLIN};
    for (int i = 0; i < loop->count; i++)
        loop->polls[FIXED_POLLS + i] = (struct pollfd){
            loop->connections[i]->socket,
            (short)(POLLIN | (connection_has_output(loop->connections[i]) ? POLLOUT : 0))};
    return true;
}

void event_loop_serve(struct event_loop *loop, int64_t deadline, pthread_mutex_t *lock)
{
    int64_t now = clock_now();
    bool is_accept_paused = now < loop->accept_paused_until;
    eventfd_t wakeups;

    if (now >= loop->next_host_check)
        check_hosts(loop, now);
    if (remove_ended(loop))
        return;
    deadline = MIN(deadline, loop->next_host_check);
    bool filled = fill_polls(loop, is_accept_paused);
    int count = loop->count;
    if (is_accept_paused || !filled)
        deadline = MIN(deadline, now + ACCEPT_PAUSE);

    if (lock)
        pthread_mutex_unlock(lock);
    int ready = poll(loop->polls, filled ? FIXED_POLLS + count : 0,
                     (int)CLAMP((deadline - now - 1) / MILLISECOND + (deadline > now), 0, INT_MAX));
    if (lock)
        pthread_mutex_lock(lock);
    if (ready <= 0)
        return;

    for (int i = 0; i < count; i++) {
        if (!loop->polls[FIXED_POLLS + i].revents)
            continue;
        connection_write(loop->connections[i]);
        read_frames(loop, loop->connections[i]);
    }
    for (int i = 0; i < LISTENER_COUNT; i++)
        if (loop->polls[i].revents && loop->listeners[i] >= 0)
            accept_connections(loop, i);
    if (loop->polls[POLL_WAKEUP].revents)
        eventfd_read(loop->wakeup, &wakeups);
    remove_ended(loop);
}

void event_loop_hang_up(struct event_loop *loop)
{
    loop->calls = NULL;
    event_loop_stop_listening(loop);
    for (int i = 0; i < loop->count; i++)
        connection_hang_up(loop->connections[i]);
}

bool event_loop_is_delivering(const struct event_loop *loop)
{
    for (int i = 0; i < loop->count; i++)
        if (loop->connections[i]->was_authenticated &&
            socket_traffic(loop->connections[i]->socket).in_flight)
            return true;
    return false;
}

void event_loop_close(struct event_loop *loop, int64_t deadline)
{
    event_loop_hang_up(loop);
    while (loop->count && clock_now() < deadline)
        event_loop_serve(loop, deadline, NULL);
    while (loop->count)
        connection_free(loop->connections[--loop->count]);
    descriptor_close(&loop->wakeup);
    tls_release(loop->secret.tls);
    loop->secret.tls = NULL;
    free(loop->connections);
    free(loop->polls);
    loop->connections = NULL;
    loop->polls = NULL;
    loop->capacity = loop->poll_capacity = 0;
}
