/* Gives the survivors of a failure a new communicator. */
#ifndef COMM_SHRINK_H
#define COMM_SHRINK_H

#include "comm/comm.h"

int shrink_run(struct comm *comm, bool needs_quorum, struct comm **survivors);

#endif
