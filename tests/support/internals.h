/* Reads and sets parts of a communicator that the public calls do not reach. */
#ifndef TESTS_SUPPORT_INTERNALS_H
#define TESTS_SUPPORT_INTERNALS_H

#include "lcal_api.h"
#include "net/event_loop.h"

/* A timeout set here counts only from now on, so that a slow start cannot fail a test. */
struct options *internals_options(LcalCommPtr comm);

struct socket_address internals_control_address(LcalCommPtr comm, int listener);

/* Asks the peer how it stands, as a long wait would, and returns once it has answered. */
void internals_ask(LcalCommPtr comm, int peer);

int internals_control_connections(LcalCommPtr comm);

#endif
