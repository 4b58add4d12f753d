/* DFX ("design for X") is the Ascend toolkit's word for diagnostics. This module logs a
 * communicator's state for people, as LcalPrintDFX2Log does. It is safe while a call is stuck. */
#ifndef COMM_DFX_H
#define COMM_DFX_H

#include "base/log.h"
#include "collectives/select/selector.h"
#include "comm/ops/op.h"
#include "comm/peer_info.h"

/* The job's shape, and what was chosen for it. */
void dfx_log_setup(const struct op_driver *driver, const struct selector *selector,
                   const struct layout *layout, const struct peer_summary *peers,
                   enum log_level level);

/* The counters, the recent calls and the fault. */
void dfx_log_calls(struct control *control, uint64_t submitted, enum log_level level);

/* Each peer, its link and the bytes sent to it. */
void dfx_log_peers(const struct op_driver *driver, enum log_level level);

#endif
