#include "comm/child_bootstrap.h"

#include "base/random.h"
#include "bootstrap/client.h"
#include "bootstrap/server.h"

#define TIME_FOR_PARENTS_NEWS (700 * MILLISECOND)

int child_bootstrap_start(const struct comm *comm, struct listen_address *listen_address)
{
    struct bootstrap_address server_address = {.secret = comm->control.loop.secret,
                                               .lifetime = comm->settings.options.init_timeout};

    TRY(random_fill(&server_address.local_name, sizeof(server_address.local_name)));
    if (comm->address.any.sa_family != AF_UNSPEC)
        server_address.tcp = socket_tcp(&comm->address.any, 0);
    TRY(bootstrap_server_hold_new(&server_address));
    listen_address_write(listen_address, server_address.local_name, &server_address.tcp);
    return 0;
}

struct bootstrap_address child_bootstrap_address(const struct comm *comm, int holder,
                                                 const struct listen_address *listen_address)
{
    const struct member *members = comm->roster->members;

    return (struct bootstrap_address){.local_name = listen_address->local_name,
                                      .tcp = listen_address_tcp(listen_address),
                                      .is_near = members[holder].host == members[comm->rank].host,
                                      .is_held_for_one_try = holder == comm->rank,
                                      .secret = comm->control.loop.secret};
}

void child_bootstrap_cancel(struct comm *comm, const struct listen_address *listen_address,
                            int code)
{
    struct bootstrap_address server_address =
        child_bootstrap_address(comm, comm->rank, listen_address);
    char who[MEMBER_TEXT_BYTES];

    server_address.parent = &comm->control;
    bootstrap_excuse(&server_address, comm->rank, code,
                     member_describe(&comm->roster->members[comm->rank], comm->rank, who));
}

void child_bootstrap_fail_parent(struct control *parent, int code, bool may_be_echo)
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
