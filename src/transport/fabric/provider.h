/* This module goes through libfabric's providers, such as verbs and tcp, from the best down. It
 * also gives the limits on messages that keep the fabric clear of a provider's known bugs. */
#ifndef TRANSPORT_FABRIC_PROVIDER_H
#define TRANSPORT_FABRIC_PROVIDER_H

#include <stdbool.h>

#include "base/error.h"
#include "topology/interface.h"
#include "transport/fabric/libfabric.h"

/* Where a rank's endpoint should be. */
struct fabric_site {
    const struct interface *interface;  /* for providers that run over IP */
    const char *filter;                 /* LCCL_SOCKET_IFNAME, for RDMA devices with IP addresses */
    const struct socket_address *route; /* as in interface.h */
    const struct locality *locality;    /* for the nearest RDMA device; or null */
};

/* The choices are numbered alike on every rank, best first. Each provider has two: first with the
 * ranks spread over a host's NICs, and then with all on one. Plain data: ranks exchange it. */
struct provider_choice {
    int32_t number;
    uint32_t link_mbits; /* 0 if unknown */
    bool is_native;      /* it runs over a device of its own, not over the site's interface */
    bool is_spread;      /* this rank is not on the NIC that all would share */
};

struct provider_search {
    struct provider_choice choice;
    bool has_had_native;
    char passed_over[ERROR_TEXT_BYTES / 2]; /* why RDMA hardware was, or empty */
    struct {
        int code;
        char text[ERROR_TEXT_BYTES / 2];
    } first_failure;
};

/* Finds the best choice from the search's number on, which may be 0. Free the result with
 * libfabric.freeinfo. */
int provider_find(struct provider_search *search, const struct fabric_site *site, int ranks,
                  struct fi_info **info);

/* Moves past a choice that has failed, and takes the error's message. */
void provider_reject(struct provider_search *search, int code);

/* The number that follows a choice. */
int provider_next_choice(int number, bool is_spread);

/* Whether it has all of a host's ranks on one NIC, because spreading them has failed. */
bool provider_choice_shares_nic(int number);

/* Some providers crash when a connection closes, as on an abort or a peer's death:
 *
 *   - rxm, amid a message that it has cut into segments;
 *   - rxm, if a longer one has come before its receive was posted;
 *   - tcp, amid a tagged message that has come before its receive. An untagged one just waits.
 *
 * rxd can corrupt its queues amid any transfer of several packets.
 *
 * libfabric's settings hold for the whole process, so we keep out of these cases instead. */
struct provider_limits {
    size_t max_bytes;       /* of any one transfer */
    size_t eager_bytes;     /* a message up to this long travels whole; no untagged one is longer */
    size_t segmented_bytes; /* and beyond that, up to this long, in segments */
    size_t unexpected_bytes; /* a tagged one up to this long may precede a receive of its length */
    bool signals_for_good;   /* a queue's descriptor stays ready after its first completion */
    bool registers;          /* local memory must be registered */
    bool pins;               /* registered memory counts as locked */
    bool needs_greeting;     /* what is sent before a peer has been heard from may be lost */
    bool listens_on_tcp;     /* an endpoint's address is a TCP port */
};

struct provider_limits provider_limits(const struct fi_info *info);

#endif
