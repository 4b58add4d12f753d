/* What ranks say to the meeting. */
#include "bootstrap/protocol.h"
#include "bootstrap/server.h"
#include "script.h"

const uint16_t script_lengths[] = {sizeof(struct application), sizeof(struct failure),
                                   sizeof(struct doors), sizeof(int32_t)};

/* A meeting has no deadline until somebody joins. */
void script_finale(struct switchboard *board)
{
    struct application impatient = {.size = 2};

    board->calls->heard(board->owner, script_accept(board),
                        &(struct frame){SAY_JOIN, sizeof(impatient), &impatient});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    script_begin(data, bytes);
    meeting_hold(&(struct venue){0});
    return 0;
}
