/* Bruck's all-gather: ceil(log2 p) rounds, in which a rank sends p-1 entries in all.
 *
 * A rank holds its own entry, and then those of the ranks 1, 2, 3, ... back. It doubles their
 * number in each round, with a message from the rank that is as far back as it has entries. */
#include "bootstrap/allgather.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/contact.h"

/* From a control peer or the server. */
static int await_news(struct control *control, struct bootstrap_client *client, int64_t until)
{
    TRY(control_failure(control));
    errno = control->loop.exhausted;
    if (errno) /* the initiator cannot know that, and would wait in vain */
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot accept a control connection");
    return bootstrap_wait_beside(client, &control->loop, until);
}

static int check_reachable(const struct control *control, int rank)
{
    const struct contact *contact = &control->contacts[rank];
    struct rank_name name = control_name(control, rank);

    TRY(control_failure(control));
    errno = contact->local_errno;
    if (contact->local_errno)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot connect to %s", name.text);
    if (contact->presence != PEER_PRESENT)
        return error_set(LCAL_ERROR_PEER_LOST,
                         "%s died, or refuses connections; check it, and LCCL_SOCKET_IFNAME",
                         name.text);
    return 0;
}

/* A crowded listener may drop a connection and its queued frames until it is authenticated. */
static int send_entries(struct control *control, struct bootstrap_client *client, int rank,
                        const void *data, size_t bytes)
{
    const struct contact *contact = &control->contacts[rank];

    client->connecting_to = rank;
    while (!contact->connection || !contact->connection->was_authenticated) {
        TRY(check_reachable(control, rank));
        contact_connect(control, rank);
        TRY(await_news(control, client,
                       contact->connection ? NEVER : clock_now() + RECONNECT_PAUSE));
    }
    client->connecting_to = -1;
    connection_send(contact->connection, CONTROL_ALLGATHER, data, bytes);
    return 0;
}

static int receive_entries(struct control *control, struct bootstrap_client *client, int rank,
                           void *data, size_t bytes)
{
    struct contact *contact = &control->contacts[rank];

    while (!contact->gathered)
        TRY(await_news(control, client, NEVER));
    if (contact->gathered_bytes != bytes)
        return error_set(LCAL_ERROR_BOOTSTRAP, "rank %d sent an unexpected message during init",
                         rank);
    memcpy(data, contact->gathered, bytes);
    free(contact->gathered);
    contact->gathered = NULL;
    return 0;
}

static int gather(struct control *control, struct bootstrap_client *client, char *entries,
                  size_t bytes)
{
    int rank = control->job.rank;
    int size = control->job.size;

    for (int held = 1; held < size; held *= 2) {
        size_t round_bytes = MIN(held, size - held) * bytes;

        TRY(send_entries(control, client, wrap(rank + held, size), entries, round_bytes));
        TRY(receive_entries(control, client, wrap(rank - held, size), entries + held * bytes,
                            round_bytes));
    }
    return 0;
}

int bootstrap_allgather(struct control *control, struct bootstrap_client *client, const void *own,
                        size_t bytes, void *all)
{
    int size = control->job.size;
    char *entries = malloc(size * bytes);

    if (!entries)
        return error_no_memory("the peer info");
    memcpy(entries, own, bytes);
    int code = gather(control, client, entries, bytes);
    for (int back = 0; !code && back < size; back++)
        memcpy((char *)all + wrap(control->job.rank - back, size) * bytes, entries + back * bytes,
               bytes);
    free(entries);
    return bootstrap_explain(client, code);
}
