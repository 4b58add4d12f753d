/* This module makes TCP and Unix sockets that never block, and that exec and fork close. */
#ifndef BASE_SOCKET_H
#define BASE_SOCKET_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct socket_address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
};

enum { SOCKET_TEXT_BYTES = 64 };

/* A Unix address in the abstract namespace, which leaves no file behind. */
struct socket_address socket_local(uint64_t name);

/* `address` is IPv4 or IPv6. */
struct socket_address socket_tcp(const struct sockaddr *address, int port);
int socket_port(const struct socket_address *address);
bool socket_is_same_host(const struct sockaddr *one, const struct sockaddr *other);
bool socket_is_loopback(const struct sockaddr *address);
const char *socket_host(const struct socket_address *address, char text[SOCKET_TEXT_BYTES]);
const char *socket_describe(const struct socket_address *address, char text[SOCKET_TEXT_BYTES]);

/* These return a descriptor, or -1 with errno set. Listening fills in a port of 0, as
 * ports.h allows. A TCP connection may still be under way. */
int socket_listen(struct socket_address *address);
int socket_connect(const struct socket_address *address);
int socket_accept(int listener);

/* 0 once a connection is made, EINPROGRESS until then, or else the errno of its failure. */
int socket_connection_outcome(int connection);

/* A second descriptor for the program's bound TCP socket, which now listens and never blocks. */
int socket_borrow_listener(int bound);

/* The address of this end of a connection, and the one that a connection to `target` would have.
 * They have length 0 if there is none. Neither sends anything. */
struct socket_address socket_own_address(int connection);
struct socket_address socket_route_source(const struct socket_address *target);

/* Whether the other end of a Unix socket belongs to this process's user. */
bool socket_is_same_user(int connection);

/* The rest is for TCP. This makes the kernel probe the other host while the connection is idle. */
void socket_keep_alive(int connection, int64_t interval);

/* Makes close drop what is unsent, so that the other end never takes it for an orderly end. */
void socket_reset_on_close(int connection);

/* What the two kernels have exchanged, whatever their processes do. */
struct socket_traffic {
    uint32_t packets_in;
    bool in_flight;      /* data has been sent, and not acknowledged */
    bool unanswered;     /* the kernel is probing or sending again, or has never had a reply */
    bool closed_by_peer; /* in good order, after all that it had sent */
};

struct socket_traffic socket_traffic(int connection);

/* Whether the other host has acknowledged all that was written. */
bool socket_has_delivered(int connection);

#endif
