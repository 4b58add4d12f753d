/* The bootstrap server: a thread that admits a communicator's ranks, checks that they agree,
 * introduces them, and tells all of a failure in init. It holds a socket to each, and ends by
 * itself. */
#ifndef BOOTSTRAP_SERVER_H
#define BOOTSTRAP_SERVER_H

#include "bootstrap/address.h"

enum { SERVER_ADDRESS_IN_USE = 1 };

/* Fills in the bootstrap address's port if that is 0. Returns 0, an error code, or
 * SERVER_ADDRESS_IN_USE. */
int bootstrap_server_try_start(struct bootstrap_address *address);

/* For a bootstrap address that nobody else knows of. */
int bootstrap_server_start(struct bootstrap_address *address);

/* An error if this process may not have the descriptors to hold a bootstrap server of so many
 * ranks. */
int bootstrap_server_check_descriptors(int size);

#endif
