/* The all-gather of init, which also makes the control channel's connections. */
#ifndef BOOTSTRAP_EXCHANGE_H
#define BOOTSTRAP_EXCHANGE_H

#include "bootstrap/client.h"
#include "control/control.h"

/* Gives every rank's `bytes`, by rank. `control` knows its neighbours, and has not been started.
 * The meeting keeps the deadline, and brings the news of a failure elsewhere. */
int exchange_all(struct control *control, struct rendezvous *rendezvous, const void *own,
                 size_t bytes, void *all);

#endif
