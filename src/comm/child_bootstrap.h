/* A meeting for some of a communicator's ranks, as split and shrink need. It has their secret. */
#ifndef COMM_CHILD_BOOTSTRAP_H
#define COMM_CHILD_BOOTSTRAP_H

#include "comm/comm.h"

/* The doors are for the other ranks. The holder must go on to comm_create, or cancel. */
int offspring_hold_meeting(const struct comm *comm, struct doors *doors);

/* Ends the meeting because of the error `code`, whose message it keeps. */
void offspring_cancel_meeting(struct comm *comm, const struct doors *doors, int code);

/* The venue of the meeting that `holder` holds. */
struct venue offspring_venue(const struct comm *comm, int holder, const struct doors *doors);

/* Makes the error the failure of a communicator that is being split. If it may be the echo of
 * another rank's, that gets a moment to come first, as it names the rank by its usual number. */
void offspring_fail_parent(struct control *parent, int code, bool may_be_echo);

#endif
