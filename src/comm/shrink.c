/* After a failure the survivors form a new communicator.
 *
 * The lowest rank that is still there leads. It waits until every other has either asked to shrink
 * or gone, then holds a meeting and publishes an invitation; the others poll it for that. What
 * follows is an ordinary init. If a rank dies in the midst, that fails, and all start again. */
#include "base/clock.h"
#include "comm/offspring.h"

/* A rank that does not answer for this long is left behind. */
#define SILENCE (2 * SECOND)
#define POLL_INTERVAL (2 * MILLISECOND)

enum stage { STAGE_NONE, STAGE_WILLING, STAGE_INVITING, STAGE_DONE };

enum { NOT_YET = 1 };

/* To each rank: the leader asks it, is asked by it, and holds the meeting. */
enum { LEADERS_SOCKETS = 3 };

struct shrink {
    struct comm *comm;
    int64_t deadline;
    int leader;
    struct regrouping invitation; /* the latest that this rank has followed */
};

static bool is_gone(const struct report *report)
{
    return report->presence != PEER_PRESENT ||
           (report->silent_for > SILENCE && !report->cannot_ask);
}

/* A rank that was stopped may wake to find that the others have gone on. */
static int inquire(const struct shrink *shrink, int rank, struct report *report)
{
    struct comm *comm = shrink->comm;

    control_inquire(&comm->control, rank, 5 * POLL_INTERVAL, report);
    if (report->status.regrouping.stage != STAGE_DONE)
        return 0;
    return error_set(LCAL_ERROR_ABORTED,
                     "rank %d and others have gone on without rank %d, which did not answer in "
                     "time; end this process",
                     rank, comm->rank);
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

static int lead(struct shrink *shrink)
{
    struct comm *comm = shrink->comm;
    struct regrouping invitation = {.stage = STAGE_INVITING};
    struct report report;
    int status = 0;

    for (int rank = comm->rank; rank < comm->size; rank++) {
        TRY(inquire(shrink, rank, &report));
        if (is_gone(&report))
            continue;
        if (report.status.regrouping.stage == STAGE_NONE || report.silent_for > SILENCE / 20)
            status = not_yet(shrink, rank);
        rank_set_add(&invitation.survivors, rank);
    }
    if (status)
        return status;
    TRY(offspring_hold_meeting(comm, &invitation.venue));
    shrink->invitation = invitation;
    control_set_regrouping(&comm->control, &invitation);
    return 0;
}

/* Returns 0 once there is a new invitation. */
static int seek_invitation(struct shrink *shrink)
{
    struct report report;
    const struct regrouping *theirs = &report.status.regrouping;

    for (shrink->leader = 0; shrink->leader < shrink->comm->rank; shrink->leader++) {
        TRY(inquire(shrink, shrink->leader, &report));
        if (is_gone(&report))
            continue;
        if (theirs->stage != STAGE_INVITING ||
            !rank_set_has(&theirs->survivors, shrink->comm->rank) ||
            theirs->venue.local_name == shrink->invitation.venue.local_name)
            return not_yet(shrink, shrink->leader);
        shrink->invitation = *theirs;
        return 0;
    }
    return lead(shrink);
}

static int follow_invitation(const struct shrink *shrink, int64_t patience, struct comm **survivors)
{
    const struct comm *comm = shrink->comm;
    struct comm_settings settings = comm->settings;
    struct venue venue = offspring_venue(comm, shrink->leader, &shrink->invitation.venue);
    int rank = rank_set_count_below(&shrink->invitation.survivors, comm->rank);
    int size = rank_set_count_below(&shrink->invitation.survivors, comm->size);

    settings.join_timeout = patience;
    settings.options.init_timeout = MIN(settings.options.init_timeout, 4 * patience);
    TRY(comm_create(&settings, &venue, rank, size, survivors));
    (*survivors)->settings = comm->settings;
    return 0;
}

static int await_invitation(struct shrink *shrink)
{
    int status;

    while ((status = seek_invitation(shrink)) == NOT_YET)
        clock_sleep(POLL_INTERVAL);
    return status;
}

int comm_shrink(struct comm *comm, struct comm **survivors)
{
    struct shrink shrink = {comm, .deadline = clock_now() + comm->settings.options.init_timeout};
    struct report own;
    int code;

    control_inquire(&comm->control, comm->rank, 0, &own);
    if (own.status.regrouping.stage == STAGE_DONE)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the communicator has been shrunk already; shrink the new one");
    TRY(switchboard_check_limit("a rank that may lead the shrink", comm->size, LEADERS_SOCKETS));
    comm_abort(comm, "has begun to shrink the communicator; call LcalCommShrink too");
    /* All invited ranks are polling, so one that does not join soon has died. */
    for (int64_t patience = SILENCE;; patience *= 2) {
        control_set_regrouping(&comm->control, &(struct regrouping){.stage = STAGE_WILLING});
        code = await_invitation(&shrink);
        if (code)
            break;
        code = follow_invitation(&shrink, patience, survivors);
        bool somebody_went = code == LCAL_ERROR_PEER_LOST || code == LCAL_ERROR_TIMEOUT ||
                             code == LCAL_ERROR_BOOTSTRAP;
        if (!somebody_went || clock_now() > shrink.deadline)
            break;
        patience = MIN(patience, 8 * SILENCE);
    }
    shrink.invitation.stage = code ? STAGE_NONE : STAGE_DONE;
    control_set_regrouping(&comm->control, &shrink.invitation);
    return code;
}
