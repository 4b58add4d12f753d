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
    errno = control->mux->loop.exhausted;
    if (errno) /* the initiator cannot know that, and would wait in vain */
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot accept a control connection");
    return bootstrap_wait_beside(client, &control->mux->loop, until);
}

/* A crowded listener may drop a connection and its queued frames until it is authenticated. */
static int send_entries(struct control *control, struct bootstrap_client *client, int rank,
                        const void *data, size_t bytes)
{
    const struct mux_peer *peer = contact_peer(control, rank);
    int status;

    while ((status = contact_reach(control, rank)) == CONTACT_CONNECTING) {
        client->pong = (struct pong){rank, peer->connect_errno};
        TRY(await_news(control, client, peer->connection ? NEVER : clock_now() + RECONNECT_PAUSE));
    }
    TRY(status);
    client->pong.connecting_to = -1;
    connection_send(peer->connection, MUX_ALLGATHER, data, bytes);
    return 0;
}

static int receive_entries(struct control *control, struct bootstrap_client *client, int rank,
                           void *data, size_t bytes)
{
    struct mux_peer *peer = contact_peer(control, rank);

    while (!peer->gathered)
        TRY(await_news(control, client, NEVER));
    if (peer->gathered_bytes != bytes)
        return error_set(LCAL_ERROR_BOOTSTRAP, "rank %d sent an unexpected message during init",
                         rank);
    memcpy(data, peer->gathered, bytes);
    free(peer->gathered);
    peer->gathered = NULL;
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
