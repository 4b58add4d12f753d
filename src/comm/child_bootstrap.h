/* Split and shrink make a child communicator by an ordinary init. This module runs its bootstrap
 * server, on one of the parent's ranks and with the parent's secret. */
#ifndef COMM_CHILD_BOOTSTRAP_H
#define COMM_CHILD_BOOTSTRAP_H

#include "bootstrap/address.h"
#include "control/control.h"

/* Gives the listen address for the other ranks. The caller must go on to init, or report a failure.
 */
int child_bootstrap_start(const struct control *parent, int64_t lifetime,
                          struct listen_address *server);

/* Of the server that the parent's rank `server_rank` has started. */
struct bootstrap_address child_bootstrap_address(const struct control *parent, int server_rank,
                                                 const struct listen_address *server);

/* Makes the error the failure of a communicator that is being split. If it may be the echo of
 * another rank's, that gets a moment to come first, as it names the rank by its usual number. */
void child_bootstrap_fail_parent(struct control *parent, int code, bool may_be_echo);

#endif
