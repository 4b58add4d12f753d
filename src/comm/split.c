/* Split: the ranks share their colours, the first of each holds a meeting, and they share where. */
#include <stdlib.h>

#include "comm/offspring.h"
#include "comm/request.h"

struct wish {
    int32_t colour;
    int32_t key;
    int32_t code; /* of holding the meeting */
    struct doors venue;
};

struct seat {
    int rank;
    int size;
    int holder; /* its old rank */
};

static int share(struct comm *comm, struct wish *wishes)
{
    struct request request = {comm,
                              call_make(ALLGATHER, sizeof(*wishes), HCCL_DATA_TYPE_UINT8, 0, 0),
                              &wishes[comm->rank], wishes};

    return request_submit(&request, NULL);
}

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

static int split(struct comm *comm, struct wish *wishes, struct comm **part)
{
    struct wish *own = &wishes[comm->rank];

    TRY(share(comm, wishes));
    struct seat seat = find_seat(comm, wishes);
    if (own->colour >= 0 && seat.holder == comm->rank)
        own->code = offspring_hold_meeting(comm, &own->venue);
    TRY(share(comm, wishes));
    if (own->colour < 0 || own->code)
        return own->code;
    if (wishes[seat.holder].code)
        return error_set(wishes[seat.holder].code,
                         "rank %d could not hold the rendezvous of the split; see its error",
                         seat.holder);

    struct venue venue = offspring_venue(comm, seat.holder, &wishes[seat.holder].venue);
    return comm_create(&comm->settings, &venue, seat.rank, seat.size, part);
}

int comm_split(struct comm *comm, int colour, int key, struct comm **part)
{
    struct wish *wishes = calloc(comm->size, sizeof(*wishes));

    *part = NULL;
    if (!wishes)
        return error_no_memory("a split");
    wishes[comm->rank].colour = colour;
    wishes[comm->rank].key = key;
    int code = split(comm, wishes, part);
    free(wishes);
    return code;
}
