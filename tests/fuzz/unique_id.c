/* The unique id. One that is accepted must name the same venue when it is written again. */
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "bootstrap/address.h"

static void read_id(LcalUniqueId id)
{
    struct venue venue;
    struct venue again;
    char text[SOCKET_TEXT_BYTES];

    if (venue_from_id(&id, &venue) != 0)
        return;
    if (venue_to_id(&venue, &id) != 0 || venue_from_id(&id, &again) != 0 ||
        again.local_name != venue.local_name || again.tcp.length != venue.tcp.length ||
        memcmp(again.secret.bytes, venue.secret.bytes, venue.secret.length) != 0)
        abort();
    if (venue.tcp.length)
        socket_describe(&venue.tcp, text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    LcalUniqueId id = {0};
    struct venue venue = {.tcp.length = sizeof(venue.tcp.v6)};

    memcpy(&id, data, MIN(bytes, sizeof(id)));
    read_id(id);

    /* Chance seldom finds the checksum, so this is any address under a right one. */
    memcpy(&venue.tcp.v6, &id, sizeof(venue.tcp.v6));
    if (venue_to_id(&venue, &id) != 0)
        abort();
    read_id(id);
    return 0;
}
