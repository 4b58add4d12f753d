/* Descriptors that a forked child closes. Peers learn of a death from its sockets closing, so a
 * living child must not hold them open. */
#ifndef BASE_DESCRIPTOR_H
#define BASE_DESCRIPTOR_H

/* Returns its argument, also a negative one, so that it can wrap the call that made it. */
int descriptor_own(int descriptor);

/* Closes it unless it is negative, and sets it to -1. Keeps errno. */
void descriptor_close(int *descriptor);

#endif
