/* Providers retry a connection that a firewall blocks for good, and say nothing. They do the same
 * while a peer is stopped, which is no error. A knock tells the two apart: it is a bare TCP
 * connection to the provider's port, which the kernel accepts even for a stopped process. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "base/options.h"
#include "transport/fabric/endpoint_state.h"

#define TIME_BEFORE_KNOCKING (3 * SECOND)
#define TIME_FOR_KNOCK SECOND
#define TIME_BEFORE_WARNING (10 * SECOND)

static struct socket_address port_of(const struct remote *remote)
{
    union address address;

    memcpy(&address, remote->name, sizeof(address));
    return socket_tcp(&address.any, ntohs(address.v4.sin_port));
}

static void note_outcome(struct knock *knock, int cause)
{
    knock->cause = cause;
    knock->failures = cause ? knock->failures + 1 : 0;
    if (!cause)
        knock->next = NEVER;
}

static void knock_again(struct remote *remote, int64_t now)
{
    struct socket_address port = port_of(remote);
    struct knock *knock = &remote->knock;

    knock->next = now + TIME_FOR_KNOCK;
    if (knock->socket >= 0)
        note_outcome(knock, socket_connection_outcome(knock->socket));
    descriptor_close(&knock->socket);
    if (knock->next != NEVER && (knock->socket = socket_connect(&port)) < 0)
        note_outcome(knock, errno);
}

void knock_note_delay(struct endpoint *self, struct remote *remote)
{
    struct knock *knock = &remote->knock;
    int rank = (int)(remote - self->remotes);
    int64_t now = clock_now();

    knock->next = knock->next ?: now + TIME_BEFORE_KNOCKING;
    knock->warn_at = knock->warn_at ?: now + TIME_BEFORE_WARNING;
    if (self->limits.listens_on_tcp && now >= knock->next)
        knock_again(remote, now);
    if (now < knock->warn_at)
        return;
    knock->warn_at = NEVER;
    log_line(LOG_WARN,
             "rank %d has tried for %g s to connect to rank %d (%s, over libfabric's %s provider), "
             "with no answer; check that process, and any firewall",
             self->rank, clock_seconds(TIME_BEFORE_WARNING), rank,
             endpoint_describe_peer(self, rank).text, self->own.provider);
}

static bool has_waiting_send(const struct remote *remote, const void *user)
{
    const struct transfer *transfer = remote->waiting.first;

    while (transfer && transfer->user != user)
        transfer = transfer->next;
    return transfer;
}

/* Anything but a refusal may be an outage, which the control plane reports if it lasts. */
const char *endpoint_blockage(const struct endpoint *endpoint, int rank, const void *user)
{
    const struct remote *remote = &endpoint->remotes[rank];
    const struct knock *knock = &remote->knock;

    if (!knock->failures || remote->was_reached || !has_waiting_send(remote, user))
        return NULL;
    if (knock->cause != ECONNREFUSED &&
        knock->failures * TIME_FOR_KNOCK / 2 < options_host_timeout())
        return NULL;
    return knock->cause == EINPROGRESS ? "no answer" : strerror(knock->cause);
}
