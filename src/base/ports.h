/* This module walks the ports that a listener may take, for one that has none of its own. */
#ifndef BASE_PORTS_H
#define BASE_PORTS_H

#include <stdbool.h>

#include "base/options.h"

struct port_search {
    struct port_range range;
    int port; /* the one to try; 0 lets the kernel choose */
    int left;
};

/* Over LCCL_PORT_RANGE, from a random start, so that a host's ranks seldom try the same ports.
 * Without a range it gives 0 a few times. */
struct port_search ports_search(void);

/* Moves to the next port, which at first is the first. False once all have been tried. */
bool ports_next(struct port_search *search);

/* After a search has found every port in use. If the range is to blame, that becomes the error's
 * message. */
void ports_explain(void);

#endif
