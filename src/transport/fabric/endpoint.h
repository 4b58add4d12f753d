/* This module wraps one libfabric endpoint, and hides the providers' rules on registration,
 * retries and the completion queue. It is not thread-safe. */
#ifndef TRANSPORT_FABRIC_ENDPOINT_H
#define TRANSPORT_FABRIC_ENDPOINT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arithmetic.h"
#include "transport/fabric/provider.h"

enum { TRANSFER_SIZES = 3, UNTAGGED = 0 };

/* Plain data: ranks exchange it. */
struct endpoint_info {
    char provider[32];
    char address[FI_NAME_MAX];
};

/* Where RMA finds a peer's memory. */
struct remote_memory {
    uint64_t address;
    uint64_t key;
};

/* A send, receive, write or read. `data` may point to its own storage or anywhere else. */
struct transfer {
    struct fi_context2 context; /* the provider's; must come first */
    void (*done)(struct transfer *transfer);
    const void *user; /* see endpoint_disown */
    void *owner;
    void *detail;
    char *data;
    size_t bytes;
    enum { TRANSFER_MESSAGE, TRANSFER_WRITE, TRANSFER_READ } operation;
    uint64_t tag;                /* of a message, or UNTAGGED */
    struct remote_memory remote; /* of a write or read */
    size_t moved;                /* so far; for a receive that is done, the message's length */
    bool failed;
    bool is_awaited; /* a tagged send whose receive is known to be posted */

    /* The endpoint's. */
    bool is_under_way;
    int size_class;
    int rank; /* that it goes to; negative for a receive */
    struct fid_mr *own_region;
    struct fid_mr *borrowed_region;
    char *bounce;               /* what the provider uses in place of `data`, or null */
    struct transfer *next;      /* in a queue or a free list */
    struct transfer *next_made; /* in the list of all */
    _Alignas(CACHE_LINE) char storage[];
};

struct endpoint;

struct endpoint_job {
    int rank;
    int ranks;
    uint64_t token; /* keeps its tags apart from those of an earlier job at the same address */
    size_t sizes[TRANSFER_SIZES]; /* of the storage that transfers come with, smallest first */
};

/* On the first choice that can really be opened, from where the search stands. */
int endpoint_open(struct provider_search *search, const struct fabric_site *site,
                  const struct endpoint_job *job, struct endpoint **endpoint);

/* One for several users, on the same provider and interface and for the same ranks. It gives the
 * provider only so many sends to each rank, so that a stopped one holds up no other. */
int endpoint_open_shared(const struct endpoint *model, const size_t sizes[TRANSFER_SIZES],
                         struct endpoint **endpoint);

const struct endpoint_info *endpoint_own_address(const struct endpoint *endpoint);
void endpoint_learn_address(struct endpoint *endpoint, int rank, const struct endpoint_info *info);

/* A rank's address for messages, such as "10.0.0.2:4000". */
struct address_text {
    char text[96];
};

struct address_text endpoint_describe_peer(const struct endpoint *endpoint, int rank);

/* True once the rank has been heard from; until then, repeat it. Both need receives and progress.
 */
bool endpoint_greet(struct endpoint *endpoint, int rank);

/* One that no other message to that rank has. */
uint64_t endpoint_new_tag(struct endpoint *endpoint, int rank);

/* Opens one range, the same at every call, to the peers' writes and reads. Where the provider lets
 * us choose the key, it comes from `secret`. False if the range cannot be registered. */
bool endpoint_expose(struct endpoint *endpoint, void *start, size_t bytes, uint64_t secret,
                     struct remote_memory *remote);

const struct provider_limits *endpoint_limits(const struct endpoint *endpoint);

/* Stops all traffic: the provider touches no memory afterwards. Transfers stay readable. */
void endpoint_shut(struct endpoint *endpoint);
void endpoint_close(struct endpoint *endpoint); /* also takes null */

/* Transfers are recycled, so a steady job allocates none. Null means that the endpoint failed. */
struct transfer *endpoint_take(struct endpoint *endpoint, const void *user, size_t storage);
void endpoint_recycle(struct endpoint *endpoint, struct transfer *transfer);

/* For a user that ends while the endpoint goes on. The first drops its sends that are still queued.
 * The second recycles all its transfers, each as soon as the provider has let go of it. */
void endpoint_drop_queued(struct endpoint *endpoint, const void *user);
void endpoint_disown(struct endpoint *endpoint, const void *user);

/* Ends the receive that a rank has posted for a message which will never be sent. */
void endpoint_send_empty(struct endpoint *endpoint, int rank, uint64_t tag);

/* These never refuse: what the provider cannot take yet is queued. Sends to one rank begin in
 * order. `done` may run before a send returns. Writes and reads go by endpoint_send too, and a
 * write is done only once its data is in the peer's memory. */
void endpoint_send(struct endpoint *endpoint, int rank, struct transfer *transfer);
void endpoint_receive(struct endpoint *endpoint, struct transfer *transfer);

/* Retries queued transfers and reports finished ones. True if any finished. */
bool endpoint_progress(struct endpoint *endpoint);

/* Whether transfers are queued, so that it needs progress even if nothing arrives. */
bool endpoint_has_backlog(const struct endpoint *endpoint);

/* A descriptor that becomes readable when progress is needed; -1 if it is needed now, or if the
 * provider has none. It stays open until the endpoint is closed. */
int endpoint_prepare_to_sleep(struct endpoint *endpoint);

/* libfabric's reason, in the `done` of a transfer that has failed. */
const char *endpoint_transfer_error(const struct endpoint *endpoint);

/* What the rank's port gives instead of a connection, if that holds up a send of this user's; or
 * null. */
const char *endpoint_blockage(const struct endpoint *endpoint, int rank, const void *user);

/* The endpoint's own first failure, with its message set; otherwise 0. */
int endpoint_failure(const struct endpoint *endpoint);

#endif
