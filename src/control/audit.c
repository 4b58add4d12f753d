#include "control/audit.h"

#include <inttypes.h>

#include "control/contact.h"
#include "control/mismatch.h"

/* The first two add up to the time in which a mismatch is reported. */
#define PUBLISH_INTERVAL (500 * MILLISECOND)
#define TIME_TO_SURVEY (300 * MILLISECOND)
#define SURVEY_INTERVAL (10 * MILLISECOND)

enum { MAX_SURVEYED = 32 };

static struct rank_calls own_calls(const struct control *control)
{
    struct rank_calls own = {control->job.rank};

    flight_recorder_copy(control->job.flight_recorder, &own.calls);
    return own;
}

/* ---- Describing a mismatch ---- */

/* What some ranks passed to that call: all of them, or in a large job enough to show who
 * the odd one is. */
struct survey {
    int count;
    int ranks[MAX_SURVEYED + 3];
    struct call calls[MAX_SURVEYED + 3];
    struct call differences; /* not 0 in the fields where they differ */
};

static const struct call *surveyed_call(const struct survey *survey, int rank)
{
    for (int i = 0; i < survey->count; i++)
        if (survey->ranks[i] == rank)
            return &survey->calls[i];
    return NULL;
}

static bool answer(const void *context, int rank, uint64_t *key, struct text *words)
{
    const struct survey *survey = context;
    const struct call *call = surveyed_call(survey, rank);

    if (call) {
        *key = call_hash(call);
        call_add_fields(words, call, &survey->differences);
    }
    return call;
}

static void survey_add(struct survey *survey, int rank, const struct call *call)
{
    survey->ranks[survey->count] = rank;
    survey->calls[survey->count++] = *call;
    survey->differences.count |= call->count ^ survey->calls[0].count;
    survey->differences.kind |= call->kind ^ survey->calls[0].kind;
}

/* False if the rank may yet answer. */
static bool survey_rank(struct survey *survey, struct control *control, int rank)
{
    const struct contact *contact = &control->contacts[rank];
    bool is_own = rank == control->job.rank;
    const struct status *status = is_own ? control_own_status(control) : contact->status;
    uint64_t number = control->audit.mismatch.number;
    const struct call *call = status ? recent_call(&status->calls, number) : NULL;

    if (call && !surveyed_call(survey, rank))
        survey_add(survey, rank, call);
    if (surveyed_call(survey, rank) || contact->presence != PEER_PRESENT ||
        (status && status->calls.begun > number))
        return true;
    if (!is_own && clock_now() - contact->answered_at >= SURVEY_INTERVAL)
        contact_query(control, rank);
    return false;
}

static void report_mismatch(struct control *control)
{
    const struct mismatch *mismatch = &control->audit.mismatch;
    struct survey survey = {0};
    struct mismatch_query query = {control->job.size, control->job.members, &survey, NULL, answer};

    for (int i = 0; i < COUNT_OF(mismatch->ranks); i++)
        survey_add(&survey, mismatch->ranks[i], &mismatch->calls[i]);
    bool complete = survey_rank(&survey, control, control->job.rank);
    for (int rank = 0; rank < MIN(control->job.size, MAX_SURVEYED); rank++)
        complete &= survey_rank(&survey, control, rank);
    if (!complete && clock_now() < mismatch->deadline)
        return;
    query.verb = survey.differences.collective ? "called" : "passed";
    mismatch_describe(&query);
    error_format("%s #%" PRIu64 ": %s; every rank must make the same calls in the same order",
                 collective_traits[survey.calls[0].collective].title, mismatch->number,
                 error_text());
    control_raise_locked(control, LCAL_ERROR_MISMATCH, true);
}

/* ---- Comparing ---- */

static void compare(struct control *control, const struct rank_calls *one,
                    const struct rank_calls *other)
{
    struct mismatch *mismatch = &control->audit.mismatch;
    uint64_t number = recent_first_difference(&one->calls, &other->calls);

    if (!number || (mismatch->number && mismatch->number <= number))
        return;
    *mismatch =
        (struct mismatch){number,
                          mismatch->deadline ?: clock_now() + TIME_TO_SURVEY,
                          {(int)one->rank, (int)other->rank},
                          {*recent_call(&one->calls, number), *recent_call(&other->calls, number)}};
    control_mux_audit_soon(control->mux, control); /* this may be a waiting call's thread */
}

void audit_on_calls(struct control *control, const struct rank_calls *theirs)
{
    struct audit *audit = &control->audit;
    struct rank_calls own = own_calls(control);

    if (theirs->rank < 0 || theirs->rank >= control->job.size || !recent_is_sound(&theirs->calls))
        return;
    compare(control, &own, theirs);
    compare(control, &audit->furthest, theirs);
    if (theirs->calls.begun <= audit->furthest.calls.begun)
        return;
    audit->furthest = *theirs;
    if (theirs->calls.begun > own.calls.begun && !control_failed(control))
        contact_broadcast_if_idle(control, CONTROL_CALLS, theirs, sizeof(*theirs));
}

/* ---- Departures ---- */

void audit_on_departure(struct control *control, const struct departure *departure)
{
    struct departure *earliest = &control->audit.earliest;

    if (departure->rank < 0 || departure->rank >= control->job.size ||
        departure->finished >= earliest->finished)
        return;
    *earliest = *departure;
    contact_broadcast(control, CONTROL_DEPARTURE, departure, sizeof(*departure));
}

bool audit_has_outrun_departure(const struct control *control)
{
    return control->job.flight_recorder->begun > control->audit.earliest.finished;
}

int audit_blame_departure(const struct control *control, const struct departure *departure)
{
    return error_set(LCAL_ERROR_PEER_LOST,
                     "%s exited or destroyed its communicator after %" PRIu64
                     " collective calls; see its output",
                     control_name(control, (int)departure->rank).text, departure->finished);
}

/* ---- Life ---- */

void audit_open(struct audit *audit, const struct flight_recorder *flight_recorder)
{
    *audit = (struct audit){.published = flight_recorder->begun,
                            .furthest.calls.begun = flight_recorder->begun,
                            .earliest = {-1, UINT64_MAX}};
}

/* All communicators keep the same times, so that an idle core wakes once for them all. */
static int64_t next_publish_time(int64_t now)
{
    return now - now % PUBLISH_INTERVAL + PUBLISH_INTERVAL;
}

int64_t audit_advance(struct control *control)
{
    struct audit *audit = &control->audit;
    int64_t now = clock_now();

    if (control_failed(control))
        return NEVER;
    struct rank_calls own = own_calls(control);
    compare(control, &own, &audit->furthest);
    if (audit->mismatch.number) {
        report_mismatch(control);
        return clock_now() + SURVEY_INTERVAL;
    }
    if (audit_has_outrun_departure(control))
        control_raise_locked(control, audit_blame_departure(control, &audit->earliest), false);
    if (now < audit->next_publish)
        return audit->next_publish;
    if (own.calls.begun != audit->published)
        contact_broadcast_if_idle(control, CONTROL_CALLS, &own, sizeof(own));
    audit->published = own.calls.begun;
    return audit->next_publish = next_publish_time(now);
}

/* All that an idle communicator costs is this look at one count. */
int64_t audit_advance_if_due(struct control *control, int64_t now)
{
    struct audit *audit = &control->audit;

    if (now < audit->due)
        return audit->due;

    bool is_idle = audit->due && audit->due == audit->next_publish &&
                   control->job.flight_recorder->begun == audit->published;
    audit->due = is_idle ? audit->next_publish = next_publish_time(now) : audit_advance(control);
    return audit->due;
}
