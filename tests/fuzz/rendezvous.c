/* What the meeting says to a rank. */
#include "comm/rendezvous/rendezvous.h"

#include <stdlib.h>

#include "base/clock.h"
#include "script.h"

enum { RANKS = 2 };

const uint16_t script_lengths[] = {sizeof(struct welcome), sizeof(struct failure),
                                   sizeof(struct roster) + RANKS * sizeof(struct member),
                                   RANKS * sizeof(uint64_t)};

void script_finale(struct switchboard *board)
{
    (void)board;
}

static int take_part(struct rendezvous *rendezvous, struct roster *roster)
{
    struct application application = {.size = RANKS, .patience = SECOND, .timeout = SECOND};
    uint64_t shares[RANKS] = {0};

    TRY(rendezvous_join(rendezvous, &(struct venue){.is_near = true}, &application, roster));
    TRY(rendezvous_share(rendezvous, &roster->token, sizeof(*shares), shares));
    TRY(rendezvous_listen(rendezvous, 0));
    return rendezvous_finish(rendezvous);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct roster *roster = malloc(sizeof(*roster) + RANKS * sizeof(struct member));
    struct rendezvous rendezvous;

    script_begin(data, bytes);
    int code = take_part(&rendezvous, roster);
    if (code > 0)
        abort();
    rendezvous_leave(&rendezvous, code, "rank 0");
    free(roster);
    return 0;
}
