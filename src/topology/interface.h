/* This module chooses a rank's network interface. It never consults the host's name. */
#ifndef TOPOLOGY_INTERFACE_H
#define TOPOLOGY_INTERFACE_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "topology/topology.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct interface {
    char name[IF_NAMESIZE];
    union address address; /* port 0 */
};

/* Picks among the interfaces that are up and pass `filter`, the value of LCCL_SOCKET_IFNAME.
 * Bridges, and then loopback, rank last. Among equals the nearest to `place` wins, unless
 * `topology` is null. A filter that nothing passes is LCAL_ERROR_PARA_CHECK_FAIL. */
int interface_choose(const char *filter, struct topology *topology, const struct place *place,
                     struct interface *chosen);

/* In Mbit/s; 0 if it is unknown, as for loopback. */
uint32_t interface_speed(const struct interface *interface);

/* One address of an interface. */
struct interface_candidate {
    struct interface interface;
    unsigned flags; /* IFF_UP and so on */
    bool is_bridge;
};

/* interface_choose among given candidates. The earliest wins a full tie. */
int interface_choose_among(const struct interface_candidate *candidates, int count,
                           const char *filter, struct topology *topology, const struct place *place,
                           struct interface *chosen);

#endif
