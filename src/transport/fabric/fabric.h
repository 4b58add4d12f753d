/* The fabric is the transport between hosts. It carries all of a communicator's links over one
 * libfabric endpoint (mux.h), and is thread-safe. protocol.h shows what travels. */
#ifndef TRANSPORT_FABRIC_FABRIC_H
#define TRANSPORT_FABRIC_FABRIC_H

#include "base/wait.h"
#include "transport/access.h"
#include "transport/fabric/endpoint.h"
#include "transport/link.h"

#define MAX_FABRIC_MESSAGE MIB

struct fabric_job {
    uint64_t token; /* tells this communicator's messages from strays */
    int rank;
    int size;
    int lanes;
    size_t capacity; /* the longest message */
};

struct fabric;

int fabric_open(const struct fabric_job *job, struct provider_search *search,
                const struct fabric_site *site, struct fabric **fabric, struct endpoint_info *info);

/* For a part of a split. `parent_ranks` has each rank's number in the parent. */
int fabric_open_part(const struct fabric_job *job, struct fabric *parent, const int *parent_ranks,
                     struct fabric **fabric, struct endpoint_info *info);

void fabric_learn_address(struct fabric *fabric, int rank, const struct endpoint_info *info);

/* Starts receiving, also while the program makes no call. Peers send once all know all addresses.
 */
int fabric_start(struct fabric *fabric);

/* One turn of a test that the peer can be reached, once both have started. Returns 0 if it can, an
 * error code, or LINK_AGAIN with the peer's address as the error's message. */
int fabric_greet(struct fabric *fabric, int peer);

/* Returns null if out of memory. The fabric owns the link. */
struct link *fabric_link(struct fabric *fabric, int peer, int lane);

/* Gives it this rank's doorbells, and what the peers' puts, gets and signals reach. */
void fabric_attach(struct fabric *fabric, struct doorbell *doorbells, char *window, size_t bytes);

/* One turn of an access; returns an enum progress or an error code. It is done once its data and
 * its signal have arrived. To abandon one that is under way, shut the fabric. */
int fabric_access(struct fabric *fabric, struct access *access);

/* True if anything finished. */
bool fabric_progress(struct fabric *fabric);

/* A failure that would otherwise show only as silence, with its message set; or 0. */
int fabric_failure(struct fabric *fabric);

/* These three do the work of their namesakes in transport.h. */
int fabric_flush(struct fabric *fabric, int *peer);
void fabric_forget(struct fabric *fabric, int peer);
void fabric_linger(struct fabric *fabric);

/* Stops its traffic, so that no buffer of the program is touched again. */
void fabric_shut(struct fabric *fabric);
void fabric_close(struct fabric *fabric); /* also takes null */

#endif
