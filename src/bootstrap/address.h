/* A bootstrap address says where a communicator's bootstrap server listens, who starts it, and
 * which secret admits a rank. Each kind of init call makes one in its own way. */
#ifndef BOOTSTRAP_ADDRESS_H
#define BOOTSTRAP_ADDRESS_H

#include "base/socket.h"
#include "bootstrap/launcher.h"
#include "lcal_types.h"
#include "net/auth.h"
#include "net/event_loop.h"

enum server_starter {
    STARTED_ALREADY,  /* by whoever made the id */
    STARTED_BY_FIRST, /* by the first rank to come */
    STARTED_BY_RANK_0,
};

struct bootstrap_address {
    enum server_starter starter;
    uint64_t local_name; /* of its Unix socket */
    int tcp_count;
    struct socket_address tcp[MAX_TCP_LISTENERS]; /* best first, and all with one port */
    bool is_local;       /* on this machine, so reached by the Unix socket */
    bool is_shared;      /* other jobs may have it first, so a refusal is not final */
    const int *listener; /* the program's socket, bound to `tcp` already; or null */
    struct secret secret;

    struct launch launch; /* of this rank, where other launches may come too; or else zeros */
    const char *advice;   /* how ranks that are kept apart can join, if any can be; or null */
    bool advises_early;   /* ... and that is likely, so it is logged long before the deadline */

    int64_t lifetime;   /* of a server that no rank joins; 0 for no end */
    bool is_single_use; /* this rank started the server, which must end if this rank fails */
};

/* On this machine, with a random secret. Unless `options` is null it has TCP addresses too. */
int bootstrap_address_make(const struct options *options, struct bootstrap_address *address);

/* A unique id names a server that is running already. */
int bootstrap_address_to_id(const struct bootstrap_address *address, LcalUniqueId *id);
int bootstrap_address_from_id(const LcalUniqueId *id, struct bootstrap_address *address);

/* Keeps other launches away from a server at a fixed port, unless the job has LCCL_JOB_ID. */
int bootstrap_address_reserve_for_launch(struct bootstrap_address *address,
                                         const struct options *options, int rank, int size);

/* For a server that rank 0 starts at "host:port". */
int bootstrap_address_from_text(const char *host_port, uint64_t instance,
                                const struct options *options, struct bootstrap_address *address);

/* Warns once in a process. */
void bootstrap_address_warn_no_secret(const struct bootstrap_address *address);

int bootstrap_address_of_domain(int domain, const struct options *options,
                                struct bootstrap_address *address);
int bootstrap_address_of_threads(const char *uid, struct bootstrap_address *address);

#endif
