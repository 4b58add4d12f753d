/* The quorum decides whether the survivors of a shrink may go on, so that no two groups ever do.
 *
 * They need more than half of the voters, or half and the lowest. Every rank is a voter unless it
 * is known to have ended, or knows that it is out. */
#ifndef CONTROL_QUORUM_H
#define CONTROL_QUORUM_H

#include "control/control.h"

/* For the leader, once it has asked every rank. It first tells the stopped ones that they are out,
 * whatever the verdict, and waits for their hosts to take that. */
bool quorum_decide(struct control *control, const struct rank_set *survivors);

/* Whether the connection's notice is from this communicator, and says that this rank is out. */
bool quorum_notice_holds(const struct control *control, const struct connection *connection);

#endif
