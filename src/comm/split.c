/* Split takes two AllGathers: the ranks share their colours, the first of each colour starts a
 * bootstrap server, and they share its address. An ordinary init follows.
 *
 * A split that fails anywhere fails the parent, which every rank watches until its part is made. So
 * no rank waits for one that has died or given up. */
#include <stdlib.h>

#include "bootstrap/client.h"
#include "comm/child_bootstrap.h"
#include "comm/comm.h"

struct split_entry {
    int32_t colour;
    int32_t key;
    struct listen_address server;
};

struct part_place {
    int rank;
    int size;
    int server_rank; /* its old rank */
};

static struct part_place find_place(const struct comm *comm, const struct split_entry *entries)
{
    const struct split_entry *own = &entries[comm->rank];
    struct part_place place = {.server_rank = -1};

    for (int rank = 0; rank < comm->size; rank++) {
        if (entries[rank].colour != own->colour)
            continue;
        place.server_rank = place.size++ ? place.server_rank : rank;
        place.rank +=
            entries[rank].key < own->key || (entries[rank].key == own->key && rank < comm->rank);
    }
    return place;
}

static int fail(struct comm *comm, int code)
{
    child_bootstrap_fail_parent(&comm->control, code, false);
    return op_driver_report(&comm->driver, "Split");
}

static int split(struct comm *comm, struct split_entry *entries, struct comm **part)
{
    struct split_entry *own = &entries[comm->rank];

    TRY(collective_op_share(&comm->collectives, entries, sizeof(*entries), NULL));
    struct part_place place = find_place(comm, entries);
    bool runs_server = own->colour >= 0 && place.server_rank == comm->rank;
    struct control *parent = &comm->control;
    int64_t timeout = comm->settings.options.init_timeout;
    int code = runs_server ? child_bootstrap_start(parent, timeout, &own->server) : 0;
    if (code)
        return fail(comm, code);

    struct listen_address started = own->server; /* a failed AllGather may spoil the entry */
    code = collective_op_share(&comm->collectives, entries, sizeof(*entries), NULL);
    if (own->colour < 0 || (code && !runs_server))
        return code;

    struct bootstrap_address address = child_bootstrap_address(
        parent, place.server_rank, runs_server ? &started : &entries[place.server_rank].server);
    address.parent = parent;
    if (code) {
        bootstrap_report_failure(&address, &comm->members[comm->rank], comm->rank, code);
        return code;
    }
    code = comm_create(&comm->settings, &address, place.rank, place.size, part);
    return code ? op_driver_report(&comm->driver, "Split") : 0;
}

int comm_split(struct comm *comm, int colour, int key, struct comm **part)
{
    struct split_entry *entries = calloc(comm->size, sizeof(*entries));

    *part = NULL;
    if (!entries)
        return fail(comm, error_no_memory("a split"));
    entries[comm->rank].colour = colour;
    entries[comm->rank].key = key;
    int code = split(comm, entries, part);
    free(entries);
    return code;
}
