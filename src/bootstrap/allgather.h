/* The bootstrap all-gather gives every rank all the others' peer info. Its connections stay open
 * and become the control plane. */
#ifndef BOOTSTRAP_ALLGATHER_H
#define BOOTSTRAP_ALLGATHER_H

#include "bootstrap/client.h"
#include "control/control.h"

/* Gives every rank's `bytes`, by rank. `control` knows its control peers, and has not been started.
 * The bootstrap server keeps the deadline, and brings the news of a failure elsewhere. */
int bootstrap_allgather(struct control *control, struct bootstrap_client *client, const void *own,
                        size_t bytes, void *all);

#endif
