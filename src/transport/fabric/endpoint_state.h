/* This header has what the files of an endpoint share:
 *
 *     endpoint_open.c   opens and closes it
 *     endpoint.c        queues, posts and completes transfers
 *     registration.c    registers their memory
 *     greeting.c        makes first contact with a rank
 *     knock.c           finds out why that takes long */
#ifndef TRANSPORT_FABRIC_ENDPOINT_STATE_H
#define TRANSPORT_FABRIC_ENDPOINT_STATE_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "transport/fabric/endpoint.h"

enum { RECEIVING = -1, GREETING_BYTES = 16 };

struct queue {
    struct transfer *first;
    struct transfer *last;
};

struct knock {
    int socket;      /* of the one under way, or -1 */
    int cause;       /* the errno of the last */
    int failures;    /* in a row */
    int64_t next;    /* 0 until the first vain try to reach the rank */
    int64_t warn_at; /* likewise */
};

struct remote {
    fi_addr_t address; /* FI_ADDR_NOTAVAIL until first used */
    char name[FI_NAME_MAX];
    uint64_t tags;
    int posted; /* sends that the provider has */
    int wanted; /* waiting ones that have a user. The others leave with the next of these. */
    struct queue waiting;
    bool has_name;

    /* First contact. */
    bool was_heard;   /* a greeting has come from it */
    bool was_reached; /* the provider has taken a send */
    int greetings;    /* sent so far */
    int64_t next_greeting;
    struct knock knock;
};

struct endpoint {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_cq *idle_queue; /* see open_queues */
    int wait_descriptor;
    struct fid_ep *ep;
    struct endpoint_info own;
    struct fid_mr *exposed;
    struct provider_limits limits;
    uint64_t token;
    uint64_t last_key;
    size_t sizes[TRANSFER_SIZES];
    struct transfer *spare[TRANSFER_SIZES];
    struct transfer *made;
    struct queue waiting_receives;
    int waiting_sends; /* that are wanted */
    bool is_shared;
    int failure;
    int cause; /* libfabric's code for that */
    char failure_text[ERROR_TEXT_BYTES];
    char transfer_error[ERROR_TEXT_BYTES / 2];
    int rank;
    int ranks;
    struct remote remotes[];
};

/* Takes a libfabric result. The first failure sticks. */
int endpoint_check(struct endpoint *endpoint, ssize_t result, const char *action);

/* Gives the descriptor of a transfer's memory, on a provider that wants one. */
int registration_describe(struct endpoint *endpoint, struct transfer *transfer, void **descriptor);
void registration_end_transfer(struct transfer *transfer);
void registration_release(struct transfer *transfer); /* all but its own storage */
void registration_close_all(struct endpoint *endpoint);

/* Enters the rank in the provider's table, unless it is there. */
void greeting_prepare(struct endpoint *endpoint, struct remote *remote);
void greeting_send(struct endpoint *endpoint, struct remote *remote); /* if one is due */
void greeting_hear(struct endpoint *endpoint, const struct transfer *receive);

/* After each vain try to reach a rank for the first time. Warns if that goes on. */
void knock_note_delay(struct endpoint *endpoint, struct remote *remote);

#endif
