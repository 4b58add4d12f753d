/* Split: the ranks share their colours, the first of each holds a bootstrap server, and they share
 * where.
 *
 * A split that fails anywhere fails the parent, which every rank watches until its part is made. So
 * no rank waits for one that has died or given up. */
#include <stdlib.h>

#include "comm/child_bootstrap.h"
#include "comm/comm.h"

struct wish {
    int32_t colour;
    int32_t key;
    struct listen_address server_address;
};

struct seat {
    int rank;
    int size;
    int holder; /* its old rank */
};

static struct seat find_seat(const struct comm *comm, const struct wish *wishes)
{
    const struct wish *own = &wishes[comm->rank];
    struct seat seat = {.holder = -1};

    for (int rank = 0; rank < comm->size; rank++) {
        if (wishes[rank].colour != own->colour)
            continue;
        seat.holder = seat.size++ ? seat.holder : rank;
        seat.rank +=
            wishes[rank].key < own->key || (wishes[rank].key == own->key && rank < comm->rank);
    }
    return seat;
}

static int fail(struct comm *comm, int code)
{
    child_bootstrap_fail_parent(&comm->control, code, false);
    return op_driver_report(&comm->driver, "Split");
}

static int split(struct comm *comm, struct wish *wishes, struct comm **part)
{
    struct wish *own = &wishes[comm->rank];

    TRY(collective_op_share(&comm->collectives, wishes, sizeof(*wishes), NULL));
    struct seat seat = find_seat(comm, wishes);
    bool holds = own->colour >= 0 && seat.holder == comm->rank;
    struct listen_address listen_address = {0};
    int code = holds ? child_bootstrap_start(&comm->control, comm->settings.options.init_timeout,
                                             &listen_address)
                     : 0;
    if (code)
        return fail(comm, code);

    own->server_address = listen_address;
    code = collective_op_share(&comm->collectives, wishes, sizeof(*wishes), NULL);
    if (code && holds)
        child_bootstrap_cancel(&comm->control, &listen_address, code);
    if (code || own->colour < 0)
        return code;

    struct bootstrap_address server_address =
        child_bootstrap_address(&comm->control, seat.holder, &wishes[seat.holder].server_address);
    server_address.parent = &comm->control;
    code = comm_create(&comm->settings, &server_address, seat.rank, seat.size, part);
    return code ? op_driver_report(&comm->driver, "Split") : 0;
}

int comm_split(struct comm *comm, int colour, int key, struct comm **part)
{
    struct wish *wishes = calloc(comm->size, sizeof(*wishes));

    *part = NULL;
    if (!wishes)
        return fail(comm, error_no_memory("a split"));
    wishes[comm->rank].colour = colour;
    wishes[comm->rank].key = key;
    int code = split(comm, wishes, part);
    free(wishes);
    return code;
}
