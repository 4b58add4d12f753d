/* This passes file descriptors between ranks of one host and one user, without waiting for the
 * receiver. */
#ifndef TRANSPORT_SHM_FD_PASSING_H
#define TRANSPORT_SHM_FD_PASSING_H

#include <stdint.h>

int fd_passing_open(uint64_t *name, int *listener);

/* After success the file is sure to reach the receiver. `label` is for the receiver. */
int fd_passing_send(uint64_t name, uint64_t label, int file);

/* Takes the next file; *file is -1 if none has come. */
int fd_passing_take(int listener, uint64_t *label, int *file);

#endif
