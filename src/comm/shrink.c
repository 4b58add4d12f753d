/* After a failure the survivors form a new communicator.
 *
 * The lowest rank that is still there leads. It waits until every other has either asked to shrink
 * or gone, then starts a bootstrap server and publishes an invitation; the others poll it for that.
 * What follows is an ordinary init. If a rank dies in the midst, that fails, and all start again.
 *
 * The invitation says whether its ranks have a quorum. If not they init all the same, which is how
 * all learn of it together, and then give up the new communicator. */
#include "base/clock.h"
#include "base/random.h"
#include "bootstrap/server.h"
#include "comm/comm.h"
#include "control/mux.h"
#include "control/quorum.h"

/* A rank that does not answer for this long is left behind. For the last part of that time it is
 * asked on a new connection. */
#define SILENCE (2 * SECOND)
#define SILENCE_ANEW (800 * MILLISECOND)
#define POLL_INTERVAL (2 * MILLISECOND)

enum { NOT_YET = 1 };

/* To each rank: the leader asks it, is asked by it, and runs the bootstrap server. */
enum { LEADERS_SOCKETS = 3 };

struct shrink {
    struct comm *comm;
    int64_t deadline;
    int leader;
    struct shrink_state invitation; /* the latest that this rank has followed */
    struct rank_set last_quorum;
    int64_t queried_anew_at[MAX_RANKS];
};

static bool is_gone(const struct shrink *shrink, int rank, const struct report *report)
{
    return report->presence != PEER_PRESENT || report->status.is_out ||
           (shrink->queried_anew_at[rank] > report->answered_at &&
            report->silent_for > SILENCE_ANEW && !report->cannot_ask);
}

/* A rank that was stopped or cut off may find that the others have gone on. */
static int blame_own_silence(const struct comm *comm)
{
    return error_set(LCAL_ERROR_ABORTED,
                     "other ranks have gone on without rank %d, which did not answer in time; end "
                     "this process",
                     comm->rank);
}

static int inquire(struct shrink *shrink, int rank, struct report *report)
{
    struct comm *comm = shrink->comm;

    control_inquire(&comm->control, rank, 5 * POLL_INTERVAL, report);
    if (report->silent_for > SILENCE - SILENCE_ANEW &&
        shrink->queried_anew_at[rank] <= report->answered_at) {
        shrink->queried_anew_at[rank] = clock_now();
        control_query_anew(&comm->control, rank);
        control_inquire(&comm->control, rank, 0, report);
    }
    return report->status.shrink_state.stage == SHRINK_DONE ? blame_own_silence(comm) : 0;
}

static int not_yet(const struct shrink *shrink, int rank)
{
    if (clock_now() <= shrink->deadline)
        return NOT_YET;
    return error_set(LCAL_ERROR_TIMEOUT,
                     "rank %d has not called LcalCommShrink in time; look there, or raise "
                     "LCCL_INIT_TIMEOUT",
                     rank);
}

static int find_survivors(struct shrink *shrink, struct rank_set *survivors)
{
    struct comm *comm = shrink->comm;
    struct report report;
    int status = 0;

    for (int rank = 0; rank < comm->size; rank++) {
        TRY(inquire(shrink, rank, &report));
        if (is_gone(shrink, rank, &report))
            continue;
        if (rank < comm->rank || report.status.shrink_state.stage == SHRINK_NONE ||
            report.silent_for > SILENCE / 20 || shrink->queried_anew_at[rank] > report.answered_at)
            status = not_yet(shrink, rank);
        rank_set_add(survivors, rank);
    }
    return rank_set_has(survivors, comm->rank) ? status : blame_own_silence(comm);
}

/* It has the old communicator's secret. The leader must go on to init, or report a failure. */
static int start_server(const struct comm *comm, struct listen_address *server)
{
    const struct control_mux *mux = comm->control.mux;
    struct bootstrap_address address = {.secret = mux->loop.secret,
                                        .lifetime = comm->settings.options.init_timeout};

    TRY(random_fill(&address.local_name, sizeof(address.local_name)));
    if (mux->address.any.sa_family != AF_UNSPEC)
        address.tcp[address.tcp_count++] = socket_tcp(&mux->address.any, 0);
    TRY(bootstrap_server_start(&address));
    listen_address_write(server, address.local_name, address.tcp);
    return 0;
}

static int lead(struct shrink *shrink)
{
    struct comm *comm = shrink->comm;
    struct shrink_state invitation = {.stage = SHRINK_INVITING, .last_quorum = shrink->last_quorum};

    TRY(find_survivors(shrink, &invitation.survivors));
    invitation.has_quorum = quorum_decide(&comm->control, &invitation.survivors);
    TRY(start_server(comm, &invitation.server));
    shrink->invitation = invitation;
    control_set_shrink_state(&comm->control, &invitation);
    return 0;
}

/* Returns 0 once there is a new invitation. */
static int seek_invitation(struct shrink *shrink)
{
    struct report report;
    const struct shrink_state *theirs = &report.status.shrink_state;

    TRY(inquire(shrink, shrink->comm->rank, &report));
    if (report.status.is_out)
        return blame_own_silence(shrink->comm);
    for (shrink->leader = 0; shrink->leader < shrink->comm->rank; shrink->leader++) {
        TRY(inquire(shrink, shrink->leader, &report));
        if (is_gone(shrink, shrink->leader, &report))
            continue;
        if (theirs->stage != SHRINK_INVITING ||
            !rank_set_has(&theirs->survivors, shrink->comm->rank) ||
            theirs->server.local_name == shrink->invitation.server.local_name)
            return not_yet(shrink, shrink->leader);
        shrink->invitation = *theirs;
        return 0;
    }
    return lead(shrink);
}

static int follow_invitation(const struct shrink *shrink, int64_t join_timeout,
                             struct comm **survivors)
{
    const struct comm *comm = shrink->comm;
    struct comm_settings settings = comm->settings;
    struct socket_address tcp = listen_address_tcp(&shrink->invitation.server);
    struct bootstrap_address address = {.local_name = shrink->invitation.server.local_name,
                                        .tcp_count = tcp.length > 0,
                                        .tcp = {tcp},
                                        .is_local = comm->members[shrink->leader].host ==
                                                    comm->members[comm->rank].host,
                                        .is_single_use = shrink->leader == comm->rank,
                                        .secret = comm->control.mux->loop.secret};
    int rank = rank_set_count_below(&shrink->invitation.survivors, comm->rank);
    int size = rank_set_count_below(&shrink->invitation.survivors, comm->size);

    settings.join_timeout = join_timeout;
    settings.options.init_timeout = MIN(settings.options.init_timeout, 4 * join_timeout);
    TRY(comm_create(&settings, &address, rank, size, survivors));
    (*survivors)->settings = comm->settings;
    return 0;
}

static void publish_stage(const struct shrink *shrink, enum shrink_stage stage)
{
    control_set_shrink_state(&shrink->comm->control,
                             &(struct shrink_state){.stage = stage,
                                                    .survivors = shrink->invitation.survivors,
                                                    .last_quorum = shrink->last_quorum});
}

static int try_until_formed(struct shrink *shrink, struct comm **survivors)
{
    /* All invited ranks are polling, so one that does not join soon has died. */
    for (int64_t join_timeout = SILENCE;; join_timeout = MIN(2 * join_timeout, 16 * SILENCE)) {
        int code;

        publish_stage(shrink, SHRINK_READY);
        while ((code = seek_invitation(shrink)) == NOT_YET)
            clock_sleep(POLL_INTERVAL);
        TRY(code);
        if (shrink->invitation.has_quorum)
            shrink->last_quorum = shrink->invitation.survivors;
        code = follow_invitation(shrink, join_timeout, survivors);
        bool somebody_went = code == LCAL_ERROR_PEER_LOST || code == LCAL_ERROR_TIMEOUT ||
                             code == LCAL_ERROR_BOOTSTRAP;
        if (!somebody_went || clock_now() > shrink->deadline)
            return code;
    }
}

static int blame_cut(const struct shrink *shrink)
{
    bool here[MAX_RANKS];
    char buffer[ERROR_TEXT_BYTES / 2];
    struct text ranks = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < shrink->comm->size; rank++)
        here[rank] = rank_set_has(&shrink->invitation.survivors, rank);
    text_add_ranks(&ranks, here, shrink->comm->size);
    return error_set(LCAL_ERROR_PEER_LOST,
                     "no quorum: this side of a cut in the network has only %s of %d, and the "
                     "others may go on without it; end this process, try again once the network "
                     "is back, or pass LCAL_SHRINK_WITHOUT_QUORUM",
                     buffer, shrink->comm->size);
}

int comm_shrink(struct comm *comm, bool needs_quorum, struct comm **survivors)
{
    struct shrink shrink = {comm, .deadline = clock_now() + comm->settings.options.init_timeout};
    struct report own;

    control_inquire(&comm->control, comm->rank, 0, &own);
    if (own.status.shrink_state.stage == SHRINK_DONE)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the communicator has been shrunk already; shrink the new one");
    TRY(event_loop_check_limit("a rank that may lead the shrink", comm->size, LEADERS_SOCKETS));
    op_driver_abort(&comm->driver, "has begun to shrink the communicator; call LcalCommShrink too");
    shrink.last_quorum = own.status.shrink_state.last_quorum;

    int code = try_until_formed(&shrink, survivors);
    bool is_outvoted = !code && needs_quorum && !shrink.invitation.has_quorum;
    publish_stage(&shrink, code || is_outvoted ? SHRINK_NONE : SHRINK_DONE);
    if (!is_outvoted)
        return code;
    comm_finish(*survivors);
    comm_release(*survivors);
    return blame_cut(&shrink);
}
