/* The failure detector decides that a peer is dead, from the way its control connection ends. A
 * dead process's host closes the connection without the goodbye of leave.c; a dead host falls
 * silent, which connection_check_host times. A peer that is alive but stuck is for watchdog.h. */
#ifndef CONTROL_FAILURE_DETECTOR_H
#define CONTROL_FAILURE_DETECTOR_H

#include "control/control.h"

/* Needs the control plane's lock. May raise the communicator's fault. */
void failure_detector_on_close(struct control *control, const struct connection *connection);

/* Sets the message for a rank whose host is out of reach, and returns its error code. */
int failure_detector_blame_host(const struct control *control, int rank);

#endif
