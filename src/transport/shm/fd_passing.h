/* Passes files between ranks of one host and one user, without waiting for the receiver. */
#ifndef TRANSPORT_SHM_FD_PASSING_H
#define TRANSPORT_SHM_FD_PASSING_H

#include <stdint.h>

int fd_passing_open(uint64_t *name, int *box);

/* After success the file is sure to be in the box. `label` is for the receiver. */
int fd_passing_send(uint64_t name, int label, int file);

/* Takes the next file; *file is -1 if the box is empty. */
int fd_passing_take(int box, int *label, int *file);

#endif
