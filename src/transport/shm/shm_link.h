/* An shm link joins two ranks of one host, through their shared segment. */
#ifndef TRANSPORT_SHM_SHM_LINK_H
#define TRANSPORT_SHM_SHM_LINK_H

#include "transport/link.h"
#include "transport/shm/segment.h"

/* A payload of up to so many bytes rides in the cache line that announces it. */
enum { CELL_PAYLOAD = 40 };

/* The area that a link needs, if it has slots for messages of up to `slot_bytes`. */
size_t shm_link_area_bytes(size_t slot_bytes);

/* It stages in the pool, or in slots if that is null. Returns null if out of memory. Free the link
 * with free. */
struct link *shm_link_open(struct segment *segment, int local_peer, int lane, size_t slot_bytes,
                           struct pool *pool);

#endif
