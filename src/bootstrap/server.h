/* The meeting: a thread that admits a communicator's ranks, checks that they agree, introduces
 * them, and tells all of a failure in init. It holds a socket to each, and ends by itself. */
#ifndef BOOTSTRAP_SERVER_H
#define BOOTSTRAP_SERVER_H

#include "bootstrap/address.h"

enum { MEETING_HELD_ELSEWHERE = 1 };

/* Fills in the venue's port if that is 0. Returns 0, an error code, or MEETING_HELD_ELSEWHERE. */
int meeting_hold(struct venue *venue);

/* For a venue that nobody else knows of. */
int meeting_hold_new(struct venue *venue);

/* An error if this process may not have the descriptors to hold a meeting of so many ranks. */
int meeting_check_descriptors(int size);

#endif
