/* What ranks say to the bootstrap server. */
#include "bootstrap/protocol.h"
#include "bootstrap/server.h"
#include "script.h"

const uint16_t script_lengths[] = {sizeof(struct join_request), sizeof(struct failure),
                                   sizeof(struct listen_address), sizeof(struct pong)};

/* A bootstrap server has no deadline until somebody joins. */
void script_finale(struct event_loop *loop)
{
    struct join_request impatient = {.size = 2};

    loop->calls->on_frame(loop->owner, script_accept(loop),
                          &(struct frame){BOOTSTRAP_JOIN, sizeof(impatient), &impatient});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    script_begin(data, bytes);
    bootstrap_server_try_start(&(struct bootstrap_address){0});
    return 0;
}
