/* Where a communicator's ranks meet, and the secret that admits them. */
#ifndef BOOTSTRAP_ADDRESS_H
#define BOOTSTRAP_ADDRESS_H

#include "base/socket.h"
#include "bootstrap/launcher.h"
#include "lcal_types.h"
#include "net/auth.h"

struct control;

enum server_starter {
    STARTED_ALREADY,  /* by whoever made the id */
    STARTED_BY_FIRST, /* by the first rank to come */
    STARTED_BY_RANK_0,
};

struct bootstrap_address {
    enum server_starter starter;
    uint64_t local_name;       /* of its Unix socket */
    struct socket_address tcp; /* of length 0 if it has none */
    bool is_local;             /* on this machine, so reached by the Unix socket */
    bool is_shared;            /* other jobs may hold it first, so a refusal is not final */
    const int *listener;       /* the program's socket, bound to `tcp` already; or null */
    struct secret secret;

    struct launch launch; /* of this rank, where other launches may come too; or else zeros */
    const char *advice;   /* how ranks that are kept apart can join, if any can be; or null */
    bool advises_early;   /* ... and that is likely, so it is logged long before the deadline */

    int64_t lifetime;       /* of a bootstrap server that no rank joins; 0 for no end */
    bool is_single_use;     /* by this rank, so its bootstrap server must not outlast a failure
                                     here */
    struct control *parent; /* of the communicator being split, whose failure ends init */
};

/* A new bootstrap address on this machine, with a random secret. It has a TCP address, on the
 * interface that the options choose, unless they are null. */
int bootstrap_address_make(const struct options *options, struct bootstrap_address *address);

/* An id names a bootstrap address that is held already. */
int bootstrap_address_to_id(const struct bootstrap_address *address, LcalUniqueId *id);
int bootstrap_address_from_id(const LcalUniqueId *id, struct bootstrap_address *address);

/* Keeps ranks of other launches out of a bootstrap address that has an address, unless the job has
 * a name. */
int bootstrap_address_reserve_for_launch(struct bootstrap_address *address,
                                         const struct options *options, int rank, int size);

/* Rank 0 holds it at "host:port". */
int bootstrap_address_from_text(const char *host_port, uint64_t instance,
                                const struct options *options, struct bootstrap_address *address);

/* For a bootstrap address that has no secret. It warns once in a process. */
void bootstrap_address_warn_no_secret(const struct bootstrap_address *address);

int bootstrap_address_of_domain(int domain, const struct options *options,
                                struct bootstrap_address *address);
int bootstrap_address_of_threads(const char *uid, struct bootstrap_address *address);

#endif
