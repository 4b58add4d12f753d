/* The unique id. One that is accepted must name the same bootstrap address when it is written
 * again. */
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "bootstrap/address.h"

static void read_id(LcalUniqueId id)
{
    struct bootstrap_address server_address;
    struct bootstrap_address again;
    char text[SOCKET_TEXT_BYTES];

    if (bootstrap_address_from_id(&id, &server_address) != 0)
        return;
    if (bootstrap_address_to_id(&server_address, &id) != 0 ||
        bootstrap_address_from_id(&id, &again) != 0 ||
        again.local_name != server_address.local_name ||
        again.tcp.length != server_address.tcp.length ||
        memcmp(again.secret.bytes, server_address.secret.bytes, server_address.secret.length) != 0)
        abort();
    if (server_address.tcp.length)
        socket_describe(&server_address.tcp, text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    LcalUniqueId id = {0};
    struct bootstrap_address server_address = {.tcp.length = sizeof(server_address.tcp.v6)};

    memcpy(&id, data, MIN(bytes, sizeof(id)));
    read_id(id);

    /* Chance seldom finds the checksum, so this is any address under a right one. */
    memcpy(&server_address.tcp.v6, &id, sizeof(server_address.tcp.v6));
    if (bootstrap_address_to_id(&server_address, &id) != 0)
        abort();
    read_id(id);
    return 0;
}
