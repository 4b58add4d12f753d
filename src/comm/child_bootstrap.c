#include "comm/child_bootstrap.h"

#include "base/clock.h"
#include "base/random.h"
#include "bootstrap/server.h"

#define TIME_FOR_PARENTS_NEWS (700 * MILLISECOND)

int child_bootstrap_start(const struct control *parent, int64_t lifetime,
                          struct listen_address *server)
{
    struct bootstrap_address address = {.secret = parent->loop.secret, .lifetime = lifetime};

    TRY(random_fill(&address.local_name, sizeof(address.local_name)));
    if (parent->address.any.sa_family != AF_UNSPEC)
        address.tcp = socket_tcp(&parent->address.any, 0);
    TRY(bootstrap_server_start(&address));
    listen_address_write(server, address.local_name, &address.tcp);
    return 0;
}

struct bootstrap_address child_bootstrap_address(const struct control *parent, int server_rank,
                                                 const struct listen_address *server)
{
    const struct member *members = parent->job.members;

    return (struct bootstrap_address){.local_name = server->local_name,
                                      .tcp = listen_address_tcp(server),
                                      .is_local = members[server_rank].host ==
                                                  members[parent->job.rank].host,
                                      .is_single_use = server_rank == parent->job.rank,
                                      .secret = parent->loop.secret};
}

void child_bootstrap_fail_parent(struct control *parent, int code, bool may_be_echo)
{
    int64_t until = clock_now() + (may_be_echo ? TIME_FOR_PARENTS_NEWS : 0);

    while (!control_failed(parent) && clock_now() < until)
        clock_sleep(MILLISECOND);
    if (control_failed(parent))
        return;
    error_format("%s could not make its part of a split: %s", control_own_name(parent).text,
                 error_text());
    control_raise(parent, code, false);
}
