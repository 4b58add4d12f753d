/* The local peers are the ranks of this host, as init found them. A communicator shares them with
 * all that are split from it: one socket, on which files of memory arrive, and one view of each
 * peer's device memory. Thread-safe. */
#ifndef TRANSPORT_SHM_LOCAL_PEERS_H
#define TRANSPORT_SHM_LOCAL_PEERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct local_peers;

/* The caller holds the result. The peers must learn `socket_name`. */
int local_peers_open(int self, int count, struct local_peers **peers, uint64_t *socket_name);
void local_peers_learn(struct local_peers *peers, int peer, uint64_t socket_name);
void local_peers_hold(struct local_peers *peers);
void local_peers_release(struct local_peers *peers); /* also takes null */

/* Pass the file of the communicator with this token. It must have been sent before it is taken. */
int local_peers_send_segment(struct local_peers *peers, int peer, uint64_t token, int file);
int local_peers_take_segment(struct local_peers *peers, uint64_t token, int *file);

/* Whether `peer` can reach a range of this rank's memory, and by which offset. */
bool local_peers_lend(struct local_peers *peers, int peer, const void *start, size_t bytes,
                      uint64_t *offset);

/* Finds what `peer` lent. */
int local_peers_borrow(struct local_peers *peers, int peer, uint64_t offset, size_t bytes,
                       char **start);

#endif
