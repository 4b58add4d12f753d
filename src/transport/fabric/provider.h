/* This module chooses a libfabric provider, such as tcp or verbs. It also gives the limits on
 * messages that keep the fabric clear of that provider's known bugs. */
#ifndef TRANSPORT_FABRIC_PROVIDER_H
#define TRANSPORT_FABRIC_PROVIDER_H

#include <stdbool.h>

#include "topology/interface.h"
#include "transport/fabric/libfabric.h"

/* Where a rank's endpoint should be. */
struct fabric_site {
    const struct interface *interface; /* for providers that use IP addresses */
    struct topology *topology;         /* with the place, for the nearest RDMA device; or null */
    const struct place *place;
};

/* Free the result with libfabric.freeinfo. */
int provider_choose(const struct fabric_site *site, struct fi_info **info);

/* Some providers crash when a connection closes, as on an abort or a peer's death:
 *
 *   - rxm, amid a message that it has cut into segments;
 *   - rxm, if a longer one has come before its receive was posted;
 *   - tcp, amid a tagged message that has come before its receive. An untagged one just waits.
 *
 * libfabric's settings hold for the whole process, so we keep out of these cases instead. */
struct provider_limits {
    size_t max_bytes;       /* of any one transfer */
    size_t eager_bytes;     /* a message up to this long travels whole; no untagged one is longer */
    size_t segmented_bytes; /* and beyond that, up to this long, in segments */
    size_t unexpected_bytes; /* a tagged one up to this long may precede a receive of its length */
    bool signals_for_good;   /* a queue's descriptor stays ready after its first completion */
    bool registers;          /* local memory must be registered */
    bool needs_greeting;     /* what is sent before a peer has been heard from may be lost */
};

struct provider_limits provider_limits(const struct fi_info *info);

#endif
