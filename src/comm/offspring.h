/* A meeting for some of a communicator's ranks, as split and shrink need. It has their secret. */
#ifndef COMM_OFFSPRING_H
#define COMM_OFFSPRING_H

#include "comm/comm.h"

/* `card` starts zeroed, and is for the other ranks. */
int offspring_hold_meeting(const struct comm *comm, struct control_card *card);

/* The venue of the meeting that `holder` holds. */
struct venue offspring_venue(const struct comm *comm, int holder, const struct control_card *card);

#endif
