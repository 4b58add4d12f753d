/* What the bootstrap server says to a rank. */
#include "bootstrap/client.h"

#include <stdlib.h>

#include "base/clock.h"
#include "script.h"

enum { RANKS = 2 };

const uint16_t script_lengths[] = {sizeof(struct welcome), sizeof(struct failure),
                                   sizeof(struct join_reply), 2 * sizeof(struct peer_address)};

void script_finale(struct event_loop *loop)
{
    (void)loop;
}

static int take_part(struct bootstrap_client *client)
{
    struct join_request request = {.size = RANKS, .join_timeout = SECOND, .timeout = SECOND};
    struct peer_address peers[MAX_CONTROL_PEERS];
    struct join_reply reply;

    TRY(bootstrap_join(client, &(struct bootstrap_address){.is_local = true}, &request, &reply));
    TRY(bootstrap_learn_peers(client, &(struct listen_address){0}, peers));
    TRY(bootstrap_barrier(client, BOOTSTRAP_CONNECTED));
    return bootstrap_barrier(client, BOOTSTRAP_FINISHED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct bootstrap_client client;

    script_begin(data, bytes);
    int code = bootstrap_explain(&client, take_part(&client));
    if (code > 0)
        abort();
    bootstrap_leave(&client, code);
    return 0;
}
