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
    char text_again[SOCKET_TEXT_BYTES];

    if (bootstrap_address_from_id(&id, &server_address) != 0)
        return;
    if (bootstrap_address_to_id(&server_address, &id) != 0 ||
        bootstrap_address_from_id(&id, &again) != 0 ||
        again.local_name != server_address.local_name ||
        again.tcp_count != server_address.tcp_count ||
        memcmp(again.secret.bytes, server_address.secret.bytes, server_address.secret.length) != 0)
        abort();
    for (int i = 0; i < server_address.tcp_count; i++)
        if (strcmp(socket_describe(&server_address.tcp[i], text),
                   socket_describe(&again.tcp[i], text_again)) != 0)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    LcalUniqueId id = {0};
    struct bootstrap_address server_address = {.tcp_count = (int)(bytes % 5)};

    memcpy(&id, data, MIN(bytes, sizeof(id)));
    read_id(id);

    /* Chance seldom finds the checksum, so this is any addresses under a right one. */
    for (int i = 0; i < server_address.tcp_count; i++)
        memcpy(&server_address.tcp[i].v6, (char *)&id + i * sizeof(struct sockaddr_in6),
               sizeof(struct sockaddr_in6));
    if (bootstrap_address_to_id(&server_address, &id) != 0)
        abort();
    read_id(id);
    return 0;
}
