/* Loading libfabric, and choosing among its providers. */
#ifndef TRANSPORT_FABRIC_PROVIDER_H
#define TRANSPORT_FABRIC_PROVIDER_H

#include <rdma/fabric.h>

#include "topology/interface.h"

/* libfabric's functions that are not inline. Filled in by provider_choose. */
struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    const char *(*strerror)(int code);
};

extern struct libfabric libfabric;

/* Where a rank's endpoint should be. */
struct fabric_site {
    const struct interface *interface; /* for providers that use IP addresses */
    struct topology *topology;         /* with the place, for the nearest RDMA device; or null */
    const struct place *place;
};

/* Free the result with libfabric.freeinfo. */
int provider_choose(const struct fabric_site *site, struct fi_info **info);

#endif
