#include "control/quorum.h"

#include <string.h>

#include "base/descriptor.h"
#include "control/contact.h"

#define TIME_TO_NOTIFY SECOND /* all the stopped ranks */
#define POLL_INTERVAL (200 * MICROSECOND)

/* ---- Telling a stopped rank that it is out ----
 *
 * A notice waits in its listener's queue until it wakes, even if all the others have exited. */

static struct challenge notice_challenge(const struct control *control, int rank)
{
    enum { NOT_A_HANDSHAKE = 2 };
    struct challenge challenge = {.from_initiator = NOT_A_HANDSHAKE};

    memcpy(challenge.initiator_nonce, &control->job.token, sizeof(control->job.token));
    memcpy(challenge.listener_nonce, &rank, sizeof(rank));
    return challenge;
}

bool quorum_notice_holds(const struct control *control, const struct connection *connection)
{
    struct challenge challenge = notice_challenge(control, control->job.rank);

    return (!connection->local || socket_is_same_user(connection->socket)) &&
           auth_verify(&control->mux->loop.secret, &challenge, connection->local,
                       connection->notice.mac);
}

static bool deliver(int socket, bool local, const struct notice *notice, int64_t deadline)
{
    for (bool sent = false; clock_now() < deadline; clock_sleep(POLL_INTERVAL)) {
        sent = sent || send(socket, notice, sizeof(*notice), MSG_NOSIGNAL) == sizeof(*notice);
        if (sent && (local || socket_has_delivered(socket)))
            return true;
    }
    return false;
}

static bool notify(const struct control *control, int rank, int64_t deadline)
{
    struct socket_address address = contact_peer(control, rank)->address;
    struct challenge challenge = notice_challenge(control, rank);
    struct notice notice = {NOTICE_MARK};
    bool local = address.any.sa_family == AF_UNIX;
    int socket = socket_connect(&address);
    bool told = socket >= 0 &&
                auth_sign(&control->mux->loop.secret, &challenge, local, notice.mac) &&
                deliver(socket, local, &notice, deadline);

    descriptor_close(&socket);
    return told;
}

/* ---- Counting ---- */

/* What the survivors know between them. */
struct knowledge {
    struct rank_set seen_to_end;
    bool lost_touch;
};

static struct knowledge pool_knowledge(struct control *control, const struct rank_set *survivors)
{
    struct knowledge knowledge = {0};
    struct report report;

    for (int rank = 0; rank < control->job.size; rank++) {
        if (!rank_set_has(survivors, rank))
            continue;
        control_inquire(control, rank, NEVER, &report);
        knowledge.lost_touch |= report.status.lost_touch;
        for (size_t i = 0; i < sizeof(struct rank_set); i++)
            knowledge.seen_to_end.bits[i] |= report.status.seen_to_end.bits[i];
    }
    return knowledge;
}

/* A host that refuses connections to a rank shows that it has ended, unless the network has been
 * cut: then it may have shrunk meanwhile, and destroyed the old communicator. */
static bool is_known_out(struct control *control, const struct knowledge *knowledge, int rank,
                         int64_t deadline)
{
    const struct member *members = control->job.members;
    struct report report;

    control_inquire(control, rank, NEVER, &report);
    if (rank_set_has(&knowledge->seen_to_end, rank) || report.status.is_out)
        return true;
    if (report.presence != PEER_PRESENT)
        return !knowledge->lost_touch || members[rank].host == members[control->job.rank].host;
    return report.host_answers && notify(control, rank, deadline);
}

/* Among those of the voters that are in `electorate`. True if there are none. */
static bool has_majority(const struct rank_set *survivors, const struct rank_set *voters,
                         const struct rank_set *electorate, int size)
{
    int margin = 0;
    bool has_lowest = true;

    for (int rank = size - 1; rank >= 0; rank--) {
        if (!rank_set_has(voters, rank) || !rank_set_has(electorate, rank))
            continue;
        has_lowest = rank_set_has(survivors, rank);
        margin += has_lowest ? 1 : -1;
    }
    return margin > 0 || (margin == 0 && has_lowest);
}

/* An earlier attempt that failed here may have succeeded beyond a cut, and the ranks there count
 * only each other. So the survivors need a majority of that attempt's ranks as well. */
bool quorum_decide(struct control *control, const struct rank_set *survivors)
{
    struct knowledge knowledge = pool_knowledge(control, survivors);
    int64_t deadline = clock_now() + TIME_TO_NOTIFY;
    int size = control->job.size;
    struct rank_set voters = {0};
    struct report report;

    for (int rank = 0; rank < size; rank++)
        if (rank_set_has(survivors, rank) || !is_known_out(control, &knowledge, rank, deadline))
            rank_set_add(&voters, rank);
    bool has_quorum = has_majority(survivors, &voters, &voters, size);
    for (int rank = 0; has_quorum && rank < size; rank++) {
        if (!rank_set_has(survivors, rank))
            continue;
        control_inquire(control, rank, NEVER, &report);
        has_quorum =
            has_majority(survivors, &voters, &report.status.shrink_state.last_quorum, size);
    }
    return has_quorum;
}
