#include "comm/offspring.h"

#include <string.h>

#include "base/random.h"
#include "comm/rendezvous/meeting.h"

int offspring_hold_meeting(const struct comm *comm, struct control_card *card)
{
    struct venue venue = {.secret = comm->control.board.secret};

    TRY(random_fill(&venue.local_name, sizeof(venue.local_name)));
    if (comm->address.any.sa_family != AF_UNSPEC)
        venue.tcp = socket_tcp(&comm->address.any, 0);
    TRY(meeting_hold_new(&venue));
    card->local_name = venue.local_name;
    memcpy(&card->tcp, &venue.tcp, venue.tcp.length);
    return 0;
}

struct venue offspring_venue(const struct comm *comm, int holder, const struct control_card *card)
{
    const struct member *members = comm->roster->members;
    struct venue venue = {.local_name = card->local_name,
                          .is_near = members[holder].host == members[comm->rank].host,
                          .secret = comm->control.board.secret};

    if (card->tcp.any.sa_family != AF_UNSPEC)
        venue.tcp = socket_tcp(&card->tcp.any, ntohs(card->tcp.v4.sin_port));
    return venue;
}
