/* This is a communicator's last operation: the wait until all that it sent has arrived. */
#ifndef COMM_OPS_FLUSH_H
#define COMM_OPS_FLUSH_H

#include "comm/ops/op.h"

/* Fails, and the communicator with it, only if some of the data may not have arrived. */
int flush_run(struct op_driver *driver);

#endif
