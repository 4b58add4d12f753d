/* What the meeting says to a rank. */
#include "bootstrap/client.h"

#include <stdlib.h>

#include "base/clock.h"
#include "script.h"

enum { RANKS = 2 };

const uint16_t script_lengths[] = {sizeof(struct welcome), sizeof(struct failure),
                                   sizeof(struct seating), 2 * sizeof(struct introduction)};

void script_finale(struct switchboard *board)
{
    (void)board;
}

static int take_part(struct rendezvous *rendezvous)
{
    struct application application = {.size = RANKS, .patience = SECOND, .timeout = SECOND};
    struct introduction introductions[MAX_INTRODUCTIONS];
    struct seating seating;

    TRY(rendezvous_join(rendezvous, &(struct venue){.is_near = true}, &application, &seating));
    TRY(rendezvous_say_listening(rendezvous, &(struct doors){0}, introductions));
    TRY(rendezvous_say_connected(rendezvous));
    return rendezvous_say_finished(rendezvous);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct rendezvous rendezvous;

    script_begin(data, bytes);
    int code = rendezvous_explain(&rendezvous, take_part(&rendezvous));
    if (code > 0)
        abort();
    rendezvous_leave(&rendezvous, code, "rank 0");
    return 0;
}
