/* A communicator's state, for people. Safe from any thread while a call is stuck. */
#ifndef COMM_DFX_H
#define COMM_DFX_H

#include "base/log.h"
#include "comm/comm.h"

/* The job's shape, and what was chosen for it. */
void dfx_log_setup(const struct comm *comm, enum log_level level);

/* The counters, the recent calls and the fault. */
void dfx_log_calls(struct comm *comm, enum log_level level);

/* Each peer, its link and the bytes sent to it. */
void dfx_log_peers(const struct comm *comm, enum log_level level);

#endif
