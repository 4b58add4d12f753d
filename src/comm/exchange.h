/* The all-gather of init, which also makes the control channel's connections. */
#ifndef COMM_EXCHANGE_H
#define COMM_EXCHANGE_H

#include "comm/control.h"
#include "comm/rendezvous/rendezvous.h"

/* Gives every rank's `bytes`, by rank. `control` knows its neighbours, and has not been started.
 * The meeting keeps the deadline, and brings the news of a failure elsewhere. */
int exchange_all(struct control *control, struct rendezvous *rendezvous, const void *own,
                 size_t bytes, void *all);

#endif
