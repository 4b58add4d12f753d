/* A meeting for some of a communicator's ranks, as split and shrink need. It has their secret. */
#ifndef COMM_OFFSPRING_H
#define COMM_OFFSPRING_H

#include "comm/comm.h"

/* The doors are for the other ranks. */
int offspring_hold_meeting(const struct comm *comm, struct doors *doors);

/* The venue of the meeting that `holder` holds. */
struct venue offspring_venue(const struct comm *comm, int holder, const struct doors *doors);

#endif
