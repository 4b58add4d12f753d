#include "support/internals.h"

#include "api/comm_handle.h"
#include "control/mux.h"
#include "support/check.h"

static struct comm *comm_of(LcalCommPtr handle)
{
    struct comm *comm;

    CHECK_OK(comm_find(handle, &comm));
    return comm;
}

struct options *internals_options(LcalCommPtr comm)
{
    return &comm_of(comm)->settings.options;
}

struct socket_address internals_control_address(LcalCommPtr comm, int listener)
{
    struct socket_address address = {.length = sizeof(address.local)};

    CHECK(getsockname(comm_of(comm)->control.mux->loop.listeners[listener], &address.any,
                      &address.length) == 0);
    return address;
}

void internals_ask(LcalCommPtr comm, int peer)
{
    int64_t began = clock_now();

    for (struct report report = {0}; report.answered_at < began; clock_sleep(MILLISECOND))
        control_inquire(&comm_of(comm)->control, peer, 0, &report);
}

int internals_control_connections(LcalCommPtr comm)
{
    struct control *control = &comm_of(comm)->control;

    pthread_mutex_lock(&control->mux->lock);
    int count = control->mux->loop.count;
    pthread_mutex_unlock(&control->mux->lock);
    return count;
}
