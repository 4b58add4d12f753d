/* This module ranks a host's network addresses, and chooses a rank's. It never consults the host's
 * name. A `filter` is the value of LCCL_SOCKET_IFNAME, and one that is malformed, or that nothing
 * passes, is LCAL_ERROR_PARA_CHECK_FAIL. A `route` is an address of this host that is known to
 * reach the peers; it may be null or empty. */
#ifndef TOPOLOGY_INTERFACE_H
#define TOPOLOGY_INTERFACE_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "base/socket.h"
#include "topology/nic.h"

#define LOOPBACK_FILTER "127.0.0.0/8,::1"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* One address of an interface. */
struct interface {
    char name[IF_NAMESIZE];
    union address address; /* port 0 */
    uint64_t subnet;       /* a fingerprint */
    unsigned flags;        /* IFF_UP and so on */
    bool is_bridge;
};

/* Best first: the route, then by interface_penalty, then in the kernel's order. */
struct interface_list {
    int count; /* at least 1 */
    struct interface at[MAX_NICS];
};

/* Of the addresses that are up and pass the filter. */
int interface_rank(const char *filter, const struct socket_address *route,
                   struct interface_list *list);

/* The same of given addresses. */
int interface_rank_among(const struct interface *all, int count, const char *filter,
                         const struct socket_address *route, struct interface_list *list);

/* How unlikely other hosts are to reach it. From best to worst: IPv4, IPv6, a routed address on
 * loopback, a bridge, a link-local address, no carrier, a loopback address. */
int interface_penalty(const struct interface *interface);

/* The best, or as nic.h has it, another that is as good. Only the route's subnet is as good as the
 * route. */
const struct interface *interface_pick(const struct interface_list *list,
                                       const struct socket_address *route,
                                       const struct locality *locality);

/* Ranks and picks. */
int interface_choose(const char *filter, const struct socket_address *route,
                     const struct locality *locality, struct interface *chosen);

/* In Mbit/s; 0 if it is unknown, as for loopback. */
uint32_t interface_speed(const struct interface *interface);

#endif
