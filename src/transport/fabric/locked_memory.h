/* RDMA devices pin the memory that is registered with them, and that counts against `ulimit -l`. */
#ifndef TRANSPORT_FABRIC_LOCKED_MEMORY_H
#define TRANSPORT_FABRIC_LOCKED_MEMORY_H

#include <stddef.h>

/* What an RDMA provider may come to pin for a communicator and its parts, without the window. */
size_t locked_memory_needed(int ranks);

/* An error that names the limit, unless this process may pin so much more. */
int locked_memory_check(size_t bytes);

#endif
