/* Where a process listens, as plain data for its peers. */
#ifndef NET_LISTEN_ADDRESS_H
#define NET_LISTEN_ADDRESS_H

#include <string.h>

#include "base/socket.h"
#include "topology/interface.h"

struct doors {
    uint64_t local_name; /* of the Unix socket */
    union address tcp;   /* of family AF_UNSPEC if there is none */
};

/* `tcp` has length 0 if there is none. */
static inline void doors_write(struct doors *doors, uint64_t local_name,
                               const struct socket_address *tcp)
{
    memset(doors, 0, sizeof(*doors));
    doors->local_name = local_name;
    memcpy(&doors->tcp, tcp, tcp->length);
}

/* Of length 0 if there is none. */
static inline struct socket_address doors_tcp(const struct doors *doors)
{
    if (doors->tcp.any.sa_family != AF_INET && doors->tcp.any.sa_family != AF_INET6)
        return (struct socket_address){0};
    return socket_tcp(&doors->tcp.any, ntohs(doors->tcp.v4.sin_port));
}

#endif
