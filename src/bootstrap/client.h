/* The bootstrap client is a rank's side of protocol.h. A failure of any rank, or of the server,
 * fails the next call here on every rank, with one message. */
#ifndef BOOTSTRAP_CLIENT_H
#define BOOTSTRAP_CLIENT_H

#include "bootstrap/address.h"
#include "bootstrap/dialer.h"
#include "bootstrap/protocol.h"
#include "net/event_loop.h"

#define TIME_FOR_NEWS (300 * MILLISECOND)

struct bootstrap_client {
    struct bootstrap_address address;
    char where[SOCKET_TEXT_BYTES]; /* the address, for messages */
    struct join_request request;
    int64_t began;
    struct event_loop loop;
    struct dialer dialer;
    int64_t refused_at; /* when an address first said that the server is not there; or 0 */
    struct connection *connection; /* null once it has ended */
    struct connection ending;      /* what it was then */
    bool runs_server;              /* this rank started the bootstrap server */
    bool was_hung_up_on;
    bool found_occupied; /* by another launch, at some try */
    bool welcomed;
    struct welcome welcome;
    struct failure failure;
    int64_t deadline;
    struct pong pong;
    void *awaited; /* where the awaited reply goes; null once it has come */
    size_t awaited_bytes;
};

/* The rounds of protocol.h, in order. Each returns once all ranks have come as far. Leave
 * afterwards, whatever the result. */
int bootstrap_join(struct bootstrap_client *client, const struct bootstrap_address *address,
                   const struct join_request *request, struct join_reply *reply);
int bootstrap_learn_peers(struct bootstrap_client *client,
                          const struct listen_address *listen_address,
                          struct peer_address peers[MAX_CONTROL_PEERS]);
int bootstrap_barrier(struct bootstrap_client *client, uint32_t round); /* AGAIN and later */

/* After joining: an address of this host that is likely to reach every rank; or of length 0. */
struct socket_address bootstrap_route(const struct bootstrap_client *client,
                                      const struct join_reply *reply);

/* Serves another event loop once, and stops waiting for it if the server sends something. Returns
 * the server's failure, if one has come. */
int bootstrap_wait_beside(struct bootstrap_client *client, struct event_loop *other, int64_t until);

/* For an error that is most likely the echo of a peer's failure. Waits a moment for the server to
 * give the cause, and returns that, or else `code`. */
int bootstrap_explain(struct bootstrap_client *client, int code);

/* Tells the others of this rank's failure, if they do not know it. Keeps the error's message. */
void bootstrap_leave(struct bootstrap_client *client, int code);

/* The same for a rank that failed before it was welcomed. It tries briefly, so that the others need
 * not wait for it in vain. */
void bootstrap_report_failure(const struct bootstrap_address *address, const struct member *member,
                              int rank, int code);

#endif
