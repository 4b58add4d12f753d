#include "comm/offspring.h"

#include "base/random.h"
#include "comm/rendezvous/meeting.h"

int offspring_hold_meeting(const struct comm *comm, struct doors *doors)
{
    struct venue venue = {.secret = comm->control.board.secret};

    TRY(random_fill(&venue.local_name, sizeof(venue.local_name)));
    if (comm->address.any.sa_family != AF_UNSPEC)
        venue.tcp = socket_tcp(&comm->address.any, 0);
    TRY(meeting_hold_new(&venue));
    doors_write(doors, venue.local_name, &venue.tcp);
    return 0;
}

struct venue offspring_venue(const struct comm *comm, int holder, const struct doors *doors)
{
    const struct member *members = comm->roster->members;

    return (struct venue){.local_name = doors->local_name,
                          .tcp = doors_tcp(doors),
                          .is_near = members[holder].host == members[comm->rank].host,
                          .secret = comm->control.board.secret};
}
