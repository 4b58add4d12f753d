/* A bootstrap server for some of a communicator's ranks, as split and shrink need. It has their
 * secret. */
#ifndef COMM_CHILD_BOOTSTRAP_H
#define COMM_CHILD_BOOTSTRAP_H

#include "bootstrap/address.h"
#include "control/control.h"

/* The listen address are for the other ranks. The holder must go on to comm_create, or cancel. */
int child_bootstrap_start(const struct control *parent, int64_t lifetime,
                          struct listen_address *server);

/* Ends the bootstrap server because of the error `code`, whose message it keeps. */
void child_bootstrap_cancel(struct control *parent, const struct listen_address *server, int code);

/* The bootstrap address of the bootstrap server that `server_rank` holds. */
struct bootstrap_address child_bootstrap_address(const struct control *parent, int server_rank,
                                                 const struct listen_address *server);

/* Makes the error the failure of a communicator that is being split. If it may be the echo of
 * another rank's, that gets a moment to come first, as it names the rank by its usual number. */
void child_bootstrap_fail_parent(struct control *parent, int code, bool may_be_echo);

#endif
