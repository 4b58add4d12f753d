/* The bootstrap server (NCCL's bootstrap root) is a thread that admits a communicator's ranks,
 * checks that they agree, and tells all of a failure in init. It ends by itself, with init. */
#ifndef BOOTSTRAP_SERVER_H
#define BOOTSTRAP_SERVER_H

#include "bootstrap/address.h"

enum { SERVER_ADDRESS_IN_USE = 1 };

/* Fills in a port of 0, and drops the TCP addresses that it cannot listen on. Returns 0, an error
 * code, or SERVER_ADDRESS_IN_USE. */
int bootstrap_server_try_start(struct bootstrap_address *address);

/* For an address that nobody else knows of. */
int bootstrap_server_start(struct bootstrap_address *address);

/* An error if this process may not have the descriptors to serve so many ranks. */
int bootstrap_server_check_descriptors(int size);

#endif
