#include "net/event_loop.h"

#include <errno.h>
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
                                .polled = -1,
                                .extra_input = -1,
                                .host_timeout = options_host_timeout(),
                                .next_host_check = NEVER};
    for (int i = 0; i < LISTENER_COUNT; i++)
        loop->listeners[i] = -1;
    tls_hold(secret->tls);
}

int event_loop_listen(struct event_loop *loop, struct socket_address *address)
{
    int *listener =
        &loop->listeners[address->any.sa_family == AF_UNIX ? LISTENER_LOCAL : LISTENER_TCP];
    char text[SOCKET_TEXT_BYTES];

    while (*listener >= 0)
        listener++;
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

/* The connections come first, and then the listeners up to the last that is open: poll refuses a
 * list that is longer than the limit on descriptors, even if most of it is blank. */
static bool add_polls(struct event_loop *loop, struct poll_list *polls, bool accepts)
{
    bool fits = true;

    for (int i = 0; i < loop->count; i++)
        fits &= poll_list_add(polls, loop->connections[i]->socket,
                              POLLIN | (connection_has_output(loop->connections[i]) ? POLLOUT : 0));
    loop->polled_listeners = LISTENER_COUNT;
    while (loop->polled_listeners && loop->listeners[loop->polled_listeners - 1] < 0)
        loop->polled_listeners--;
    for (int i = 0; i < loop->polled_listeners; i++)
        fits &= poll_list_add(polls, accepts ? loop->listeners[i] : -1, POLLIN);
    return fits && (loop->extra_input < 0 || poll_list_add(polls, loop->extra_input, POLLIN));
}

int64_t event_loop_prepare(struct event_loop *loop, struct poll_list *polls)
{
    int64_t now = clock_now();
    bool accepts = now >= loop->accept_paused_until;

    if (now >= loop->next_host_check)
        check_hosts(loop, now);
    bool has_news = remove_ended(loop);
    loop->first_poll = polls->count;
    loop->polled = add_polls(loop, polls, accepts) ? loop->count : -1;
    if (loop->polled < 0)
        polls->count = loop->first_poll;
    if (has_news)
        return now;
    return MIN(loop->next_host_check, accepts && loop->polled >= 0 ? NEVER : now + ACCEPT_PAUSE);
}

bool event_loop_dispatch(struct event_loop *loop, const struct poll_list *polls)
{
    int polled = loop->polled;
    bool has_news = false;

    loop->polled = -1;
    for (int i = 0; polled >= 0 && i < polled + loop->polled_listeners; i++) {
        if (!polls->at[loop->first_poll + i].revents)
            continue;
        has_news = true;
        if (i < polled) {
            connection_write(loop->connections[i]);
            read_frames(loop, loop->connections[i]);
        } else if (loop->listeners[i - polled] >= 0) {
            accept_connections(loop, i - polled);
        }
    }
    return remove_ended(loop) || has_news;
}

void event_loop_serve(struct event_loop *loop, int64_t deadline)
{
    loop->own_polls.count = 0;

    int64_t own_deadline = event_loop_prepare(loop, &loop->own_polls);
    poll_list_wait(&loop->own_polls, MIN(deadline, own_deadline));
    event_loop_dispatch(loop, &loop->own_polls);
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
        event_loop_serve(loop, deadline);
    while (loop->count)
        connection_free(loop->connections[--loop->count]);
    tls_release(loop->secret.tls);
    loop->secret.tls = NULL;
    free(loop->connections);
    free(loop->own_polls.at);
    loop->connections = NULL;
    loop->capacity = 0;
    loop->own_polls = (struct poll_list){0};
}
