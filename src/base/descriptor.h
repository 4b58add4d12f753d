/* This module keeps the library's descriptors out of the program's way. None takes the number of a
 * standard stream, and a forked child closes them all: peers learn of a death from its sockets
 * closing, so a living child must not hold them open. */
#ifndef BASE_DESCRIPTOR_H
#define BASE_DESCRIPTOR_H

/* Gives each of 0, 1 and 2 that is closed a placeholder, which acts closed: reads and writes fail
 * with EBADF, and exec drops it. That also binds libfabric, whose descriptors we cannot move. */
void descriptor_reserve_standard(void);

/* Wraps a call that makes a descriptor, and gives its result, also a negative one. */
#define descriptor_own(call) (descriptor_reserve_standard(), descriptor_close_on_fork(call))
int descriptor_close_on_fork(int descriptor);

/* Closes it unless it is negative, and sets it to -1. Keeps errno. */
void descriptor_close(int *descriptor);

#endif
