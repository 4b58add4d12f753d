/* A dialer connects to a server that has several addresses, of which some may lead nowhere or to a
 * stranger. Like Happy Eyeballs (RFC 8305), it gives each a head start on the next, and keeps the
 * first connection to prove the secret. It remembers what came of each address. */
#ifndef BOOTSTRAP_DIALER_H
#define BOOTSTRAP_DIALER_H

#include "base/text.h"
#include "net/event_loop.h"

struct dial {
    struct socket_address address;
    struct connection *connection; /* an attempt under way, or null */
    enum connection_state ending;  /* of the latest that ended; CONNECTION_NEW if none has */
    int cause;
};

struct dialer {
    struct event_loop *loop;
    bool was_answered; /* in the latest round, even if that connection has ended again */
    int count;
    struct dial dials[MAX_TCP_LISTENERS];
};

/* One round of attempts. Gives the connection, or null once each address has had its chance and an
 * attempt has ended, or at the deadline. Unanswered attempts go on into the next round. */
int dialer_dial(struct dialer *dialer, int64_t deadline, struct connection **connection);

/* The loop's owner calls it for each connection that ends. True if that was an attempt. */
bool dialer_note_end(struct dialer *dialer, const struct connection *connection);

/* The first address whose latest attempt ended so, or null. */
const struct dial *dialer_find(const struct dialer *dialer, enum connection_state ending);

/* Whether every address has refused, or has led to a stranger. */
bool dialer_is_refused(const struct dialer *dialer);

/* Adds "10.0.0.1:4000: Connection refused; 10.1.0.1:4000: no answer". */
void dialer_describe(const struct dialer *dialer, struct text *text);

#endif
