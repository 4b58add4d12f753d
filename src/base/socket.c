#include "base/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/ports.h"

enum { FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC, BACKLOG = 4096 };

/* The kernel's limits on keepalive, and its state of a connection that the other end has closed. */
enum { MAX_PROBE_SECONDS = 32767, MAX_PROBES = 127, STATE_CLOSE_WAIT = 8 };

struct socket_address socket_local(uint64_t name)
{
    struct socket_address address = {.local.sun_family = AF_UNIX};
    int length = snprintf(address.local.sun_path + 1, sizeof(address.local.sun_path) - 1,
                          "lccl-%016" PRIx64, name);

    address.length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    return address;
}

struct socket_address socket_tcp(const struct sockaddr *address, int port)
{
    struct socket_address result = {0};

    result.length = address->sa_family == AF_INET6 ? sizeof(result.v6) : sizeof(result.v4);
    memcpy(&result.v6, address, result.length);
    result.v4.sin_port = htons(port); /* at the same offset in both families */
    return result;
}

int socket_port(const struct socket_address *address)
{
    return ntohs(address->v4.sin_port);
}

bool socket_is_same_host(const struct sockaddr *one, const struct sockaddr *other)
{
    if (one->sa_family != other->sa_family)
        return false;
    if (one->sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)one)->sin6_addr,
                                  &((const struct sockaddr_in6 *)other)->sin6_addr);
    return one->sa_family == AF_INET && ((const struct sockaddr_in *)one)->sin_addr.s_addr ==
                                            ((const struct sockaddr_in *)other)->sin_addr.s_addr;
}

bool socket_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return address->sa_family == AF_INET &&
           ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

const char *socket_host(const struct socket_address *address, char text[SOCKET_TEXT_BYTES])
{
    if (address->any.sa_family == AF_INET6)
        return inet_ntop(AF_INET6, &address->v6.sin6_addr, text, SOCKET_TEXT_BYTES);
    return inet_ntop(AF_INET, &address->v4.sin_addr, text, SOCKET_TEXT_BYTES);
}

const char *socket_describe(const struct socket_address *address, char text[SOCKET_TEXT_BYTES])
{
    char host[SOCKET_TEXT_BYTES];

    if (address->any.sa_family == AF_UNIX)
        return "a Unix socket";
    snprintf(text, SOCKET_TEXT_BYTES,
             address->any.sa_family == AF_INET6 ? "[%.46s]:%d" : "%.46s:%d",
             socket_host(address, host), socket_port(address));
    return text;
}

/* Accepted sockets inherit the options. Unix sockets have no use for them. */
static int open_socket(const struct socket_address *address)
{
    int result = descriptor_own(socket(address->any.sa_family, SOCK_STREAM | FLAGS, 0));
    int on = 1;

    if (result >= 0 && address->any.sa_family != AF_UNIX) {
        setsockopt(result, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
        setsockopt(result, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    }
    return result;
}

static int listen_at(struct socket_address *address)
{
    int listener = open_socket(address);

    if (listener >= 0 &&
        (bind(listener, &address->any, address->length) < 0 || listen(listener, BACKLOG) < 0 ||
         getsockname(listener, &address->any, &address->length) < 0))
        descriptor_close(&listener);
    return listener;
}

int socket_listen(struct socket_address *address)
{
    if (address->any.sa_family == AF_UNIX || socket_port(address))
        return listen_at(address);
    for (struct port_search search = ports_search(); ports_next(&search);) {
        struct socket_address candidate = socket_tcp(&address->any, search.port);
        int listener = listen_at(&candidate);

        if (listener >= 0)
            *address = candidate;
        if (listener >= 0 || errno != EADDRINUSE)
            return listener;
    }
    return -1;
}

int socket_borrow_listener(int bound)
{
    int listener = descriptor_own(fcntl(bound, F_DUPFD_CLOEXEC, 0));
    int on = 1;

    if (listener >= 0 && (listen(listener, BACKLOG) < 0 ||
                          fcntl(listener, F_SETFL, fcntl(listener, F_GETFL) | O_NONBLOCK) < 0 ||
                          setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0))
        descriptor_close(&listener);
    return listener;
}

int socket_connect(const struct socket_address *address)
{
    int connection = open_socket(address);

    if (connection >= 0 && connect(connection, &address->any, address->length) < 0 &&
        errno != EINPROGRESS)
        descriptor_close(&connection);
    return connection;
}

int socket_connection_outcome(int connection)
{
    struct sockaddr_in6 peer;
    int cause = 0;

    if (getpeername(connection, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0)
        return 0;
    getsockopt(connection, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)});
    return cause == ECONNRESET || cause == EPIPE ? 0 : cause ?: EINPROGRESS;
}

int socket_accept(int listener)
{
    return descriptor_own(accept4(listener, NULL, NULL, FLAGS));
}

struct socket_address socket_own_address(int connection)
{
    struct socket_address own = {.length = sizeof(own.v6)};

    if (getsockname(connection, &own.any, &own.length) < 0 || own.any.sa_family == AF_UNIX)
        return (struct socket_address){0};
    if (own.any.sa_family == AF_INET || !IN6_IS_ADDR_V4MAPPED(&own.v6.sin6_addr))
        return own;
    return (struct socket_address){
        .v4 = {AF_INET, own.v6.sin6_port, {own.v6.sin6_addr.s6_addr32[3]}},
        .length = sizeof(own.v4)};
}

/* Connecting a datagram socket only looks up the route. */
struct socket_address socket_route_source(const struct socket_address *target)
{
    int probe = descriptor_own(socket(target->any.sa_family, SOCK_DGRAM | FLAGS, 0));
    struct socket_address source = {0};

    if (probe >= 0 && connect(probe, &target->any, target->length) == 0)
        source = socket_own_address(probe);
    descriptor_close(&probe);
    return source;
}

bool socket_is_same_user(int connection)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == geteuid();
}

void socket_keep_alive(int connection, int64_t interval)
{
    int seconds = (int)CLAMP(interval / SECOND, 1, MAX_PROBE_SECONDS);

    setsockopt(connection, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
    setsockopt(connection, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
    setsockopt(connection, IPPROTO_TCP, TCP_KEEPCNT, &(int){MAX_PROBES}, sizeof(int));
    setsockopt(connection, SOL_SOCKET, SO_KEEPALIVE, &(int){true}, sizeof(int));
}

void socket_reset_on_close(int connection)
{
    setsockopt(connection, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
}

struct socket_traffic socket_traffic(int connection)
{
    struct tcp_info info = {0};

    getsockopt(connection, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return (struct socket_traffic){.packets_in = info.tcpi_segs_in,
                                   .in_flight = info.tcpi_unacked,
                                   .unanswered = info.tcpi_retransmits || info.tcpi_probes ||
                                                 info.tcpi_backoff ||
                                                 (info.tcpi_segs_out && !info.tcpi_segs_in),
                                   .closed_by_peer = info.tcpi_state == STATE_CLOSE_WAIT};
}

bool socket_has_delivered(int connection)
{
    int waiting;

    return ioctl(connection, SIOCOUTQ, &waiting) == 0 && waiting == 0;
}
