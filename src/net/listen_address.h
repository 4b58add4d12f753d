/* A listen address says where a process accepts connections. It is plain data, for its peers. */
#ifndef NET_LISTEN_ADDRESS_H
#define NET_LISTEN_ADDRESS_H

#include <string.h>

#include "base/socket.h"
#include "topology/interface.h"

struct listen_address {
    uint64_t local_name; /* of the Unix socket */
    union address tcp;   /* of family AF_UNSPEC if there is none */
};

/* `tcp` has length 0 if there is none. */
static inline void listen_address_write(struct listen_address *address, uint64_t local_name,
                                        const struct socket_address *tcp)
{
    memset(address, 0, sizeof(*address));
    address->local_name = local_name;
    memcpy(&address->tcp, tcp, tcp->length);
}

/* Of length 0 if there is none. */
static inline struct socket_address listen_address_tcp(const struct listen_address *address)
{
    if (address->tcp.any.sa_family != AF_INET && address->tcp.any.sa_family != AF_INET6)
        return (struct socket_address){0};
    return socket_tcp(&address->tcp.any, ntohs(address->tcp.v4.sin_port));
}

#endif
