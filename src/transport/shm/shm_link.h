/* Links between ranks of one host, through their shared segment. */
#ifndef TRANSPORT_SHM_SHM_LINK_H
#define TRANSPORT_SHM_SHM_LINK_H

#include "transport/link.h"
#include "transport/shm/segment.h"

/* The area that a link needs for messages of up to `capacity` bytes. */
size_t window_link_area_bytes(size_t capacity);

/* Returns null if out of memory. Free the link with free. */
struct link *window_link_open(struct segment *segment, int neighbour, int lane, size_t capacity);

#endif
