#include "base/ports.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

enum { TRIES_WITHOUT_RANGE = 8 };

struct port_search ports_search(void)
{
    struct port_range range = options_ports();
    int count = range.high - range.low + 1;

    return (struct port_search){range, range.low + (int)(hash_add(1, clock_now()) % count),
                                range.low ? count : TRIES_WITHOUT_RANGE};
}

bool ports_next(struct port_search *search)
{
    search->port = search->port < search->range.high ? search->port + 1 : search->range.low;
    return search->left-- > 0;
}

void ports_explain(void)
{
    struct port_range range = options_ports();

    if (range.low)
        error_format("every port of LCCL_PORT_RANGE=%d-%d is in use on this host; allow three for "
                     "each rank and communicator",
                     range.low, range.high);
}
