/* The unique id. One that is accepted must name the same venue when it is written again. */
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "comm/rendezvous/venue.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    LcalUniqueId id = {0};
    struct venue venue;
    struct venue again;
    char text[SOCKET_TEXT_BYTES];

    memcpy(&id, data, MIN(bytes, sizeof(id)));
    if (venue_from_id(&id, &venue) != 0)
        return 0;
    if (venue_to_id(&venue, &id) != 0 || venue_from_id(&id, &again) != 0 ||
        again.local_name != venue.local_name || again.tcp.length != venue.tcp.length ||
        memcmp(again.secret.bytes, venue.secret.bytes, venue.secret.length) != 0)
        abort();
    if (venue.tcp.length)
        socket_describe(&venue.tcp, text);
    return 0;
}
