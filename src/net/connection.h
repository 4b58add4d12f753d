/* A connection carries typed frames between two processes of a job, and never blocks.
 *
 * Each end first sends a greeting with a nonce. Then the initiator, which called connect,
 * authenticates itself, and only then the listener. Until that is done, only these fixed-size
 * messages are read, and no frame is written. If the job uses TLS, all of this runs inside it.
 *
 * A stopped process cannot take part in a handshake. To leave word for one, the initiator writes a
 * notice instead of a greeting, outside TLS, and hangs up. */
#ifndef NET_CONNECTION_H
#define NET_CONNECTION_H

#include <stddef.h>

#include "net/auth.h"
#include "net/tls.h"

enum { MAX_FRAME_BYTES = 1 << 20 };

enum connection_state {
    CONNECTION_NEW,
    CONNECTION_GREETED,
    CONNECTION_AUTHENTICATED,
    CONNECTION_ENDED, /* from here on the states say why */
    CONNECTION_NOBODY_LISTENS,
    CONNECTION_DENIED,      /* another secret, user or protocol */
    CONNECTION_FAILED_HERE, /* for want of memory or descriptors */
    CONNECTION_LEFT_NOTICE,
};

enum { NOTICE_MARK = '!' };

struct notice {
    uint8_t mark;
    uint8_t mac[MAC_BYTES]; /* for the owner to make and check */
};

struct frame {
    uint32_t type;
    uint32_t bytes;
    const void *data; /* aligned for any struct */
};

struct connection {
    int socket;
    enum connection_state state;
    bool was_authenticated;
    int cause; /* errno, if a system call ended it */
    int peer;  /* for the owner; starts as -1 */
    int64_t opened_at;
    char tls_failure[TLS_REASON_BYTES]; /* empty unless TLS denied it */
    struct notice notice;

    bool is_initiator;
    bool local;
    bool hanging_up;
    bool may_be_notice;  /* nothing has come from the initiator yet */
    uint32_t packets_in; /* from the other host, */
    int64_t packets_at;  /* and since when there have been that many */
    const struct secret *secret;
    struct tls_session *tls;
    struct challenge challenge;
    size_t received;
    uint8_t fixed[MAC_BYTES]; /* a greeting, a MAC or a frame's header */
    char *body;
    struct outgoing *handshake;
    struct outgoing *frames;
};

/* Takes over the socket. If that is negative, the connection has ended for the reason in errno.
 * Returns null if out of memory. */
struct connection *connection_open(int socket, bool is_initiator, bool local,
                                   const struct secret *secret);
void connection_free(struct connection *connection);

/* Queues a copy of the frame, and writes what it can. */
void connection_send(struct connection *connection, uint32_t type, const void *data, size_t bytes);

/* Ends the connection once what is queued has been delivered. */
void connection_hang_up(struct connection *connection);

/* For a connection over TCP. Ends it with ETIMEDOUT if the other host, and not merely its process,
 * has been silent for so long. */
void connection_check_host(struct connection *connection, int64_t timeout);

/* Whether the network, and not the other process or its host, keeps it silent or has ended it. */
bool connection_is_cut_off(const struct connection *connection);

bool connection_has_heard(const struct connection *connection); /* a greeting, or TLS */
bool connection_has_output(const struct connection *connection);
void connection_write(struct connection *connection);

/* True if a whole frame has come. It is valid until the next read. */
bool connection_read(struct connection *connection, struct frame *frame);

#endif
