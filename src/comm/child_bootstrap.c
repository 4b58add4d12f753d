#include "comm/child_bootstrap.h"

#include "base/random.h"
#include "bootstrap/client.h"
#include "bootstrap/server.h"

#define TIME_FOR_PARENTS_NEWS (700 * MILLISECOND)

int offspring_hold_meeting(const struct comm *comm, struct doors *doors)
{
    struct venue venue = {.secret = comm->control.board.secret,
                          .lifetime = comm->settings.options.init_timeout};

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
                          .is_held_for_one_try = holder == comm->rank,
                          .secret = comm->control.board.secret};
}

void offspring_cancel_meeting(struct comm *comm, const struct doors *doors, int code)
{
    struct venue venue = offspring_venue(comm, comm->rank, doors);
    char who[MEMBER_TEXT_BYTES];

    venue.parent = &comm->control;
    rendezvous_excuse(&venue, comm->rank, code,
                      member_describe(&comm->roster->members[comm->rank], comm->rank, who));
}

void offspring_fail_parent(struct control *parent, int code, bool may_be_echo)
{
    const struct control_job *job = &parent->job;
    int64_t until = clock_now() + (may_be_echo ? TIME_FOR_PARENTS_NEWS : 0);
    char who[MEMBER_TEXT_BYTES];

    while (!control_failed(parent) && clock_now() < until)
        clock_sleep(MILLISECOND);
    if (control_failed(parent))
        return;
    error_format("%s could not make its part of a split: %s",
                 member_describe(&job->members[job->rank], job->rank, who), error_text());
    control_raise(parent, code, false);
}
