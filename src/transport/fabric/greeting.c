/* A greeting is a short message that is repeated until one comes back, and may be lost.
 *
 * When two ranks connect to each other at once, the `net` provider may drop both connections, with
 * whatever was sent on them. So there a rank gets only greetings until we have heard from it. Init
 * uses them too, to see whether an RDMA device reaches the peers. */
#include <string.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "transport/fabric/endpoint_state.h"

enum { MAX_GREETING_DOUBLINGS = 8 }; /* of the pause between two */

struct greeting {
    uint64_t token;
    int32_t rank;
    int32_t wants_answer;
};

_Static_assert(sizeof(struct greeting) == GREETING_BYTES, "it is known by its length");

void greeting_prepare(struct endpoint *self, struct remote *remote)
{
    if (remote->address != FI_ADDR_NOTAVAIL)
        return;
    descriptor_reserve_standard(); /* the first send may open a connection */
    if (fi_av_insert(self->addresses, remote->name, 1, &remote->address, 0, NULL) != 1)
        endpoint_check(self, -FI_EADDRNOTAVAIL, "use a peer's address");
}

static bool inject(struct endpoint *self, const struct remote *remote, bool wants_answer)
{
    struct greeting greeting = {self->token, self->rank, wants_answer};

    return !self->failure && fi_inject(self->ep, &greeting, sizeof(greeting), remote->address) == 0;
}

void greeting_send(struct endpoint *self, struct remote *remote)
{
    int64_t now = clock_now();

    if (now < remote->next_greeting || !inject(self, remote, true))
        return;
    remote->next_greeting = now + (MILLISECOND << MIN(remote->greetings, MAX_GREETING_DOUBLINGS));
    remote->greetings++;
}

/* The receive's owner then discards it, since it is too short for a header. */
void greeting_hear(struct endpoint *self, const struct transfer *receive)
{
    struct greeting greeting;

    memcpy(&greeting, receive->data, sizeof(greeting));
    if (greeting.token != self->token || greeting.rank < 0 || greeting.rank >= self->ranks)
        return;

    struct remote *remote = &self->remotes[greeting.rank];
    remote->was_heard = true;
    if (greeting.wants_answer && remote->has_name) {
        greeting_prepare(self, remote);
        inject(self, remote, false);
    }
}

bool endpoint_greet(struct endpoint *endpoint, int rank)
{
    struct remote *remote = &endpoint->remotes[rank];

    if (remote->was_heard || endpoint->info->tx_attr->inject_size < GREETING_BYTES)
        return true;
    greeting_prepare(endpoint, remote);
    greeting_send(endpoint, remote);
    return false;
}
