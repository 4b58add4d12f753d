#include "control/watchdog.h"

#include "base/clock.h"
#include "base/wait.h"
#include "control/failure_detector.h"

#define FIRST_CHECK (50 * MILLISECOND)
#define CHECK_INTERVAL (10 * MILLISECOND)
#define MIN_ASK_INTERVAL (50 * MILLISECOND)
#define MAX_ASK_INTERVAL SECOND
#define SILENCE (250 * MILLISECOND)
#define TIME_TO_EXPLAIN (400 * MILLISECOND)

enum { CHECKS_AFTER_DEPARTURE = 10 };

enum reason { IS_SLOW, IS_SILENT, IS_ABSENT, IS_ELSEWHERE };

void watchdog_note_progress(struct watchdog *watchdog, struct control *control)
{
    if (watchdog->ticket)
        control_clear_stall(control, watchdog->ticket);
    watchdog->stalled_since = 0;
    watchdog->ticket = 0;
    watchdog->departed = 0;
}

bool watchdog_is_due(struct watchdog *watchdog, int64_t timeout)
{
    int64_t now = clock_now();

    if (!watchdog->stalled_since) {
        watchdog->stalled_since = now;
        watchdog->next_check = now + MIN(FIRST_CHECK, timeout / 4);
    }
    if (watchdog->departed || watchdog->explain_until)
        waiter_look_within(CHECK_INTERVAL);
    if (now < watchdog->next_check)
        return false;
    /* This process was stopped, so the wait was not the peer's doing. */
    if (watchdog->next_check && now - watchdog->next_check > SILENCE)
        watchdog->stalled_since += now - watchdog->next_check - CHECK_INTERVAL;
    watchdog->next_check = now + MIN(CHECK_INTERVAL, timeout / 16);
    return true;
}

/* Each question wakes a thread on both ranks, so a long wait asks ever more seldom. */
static int64_t ask_interval(const struct watchdog *watchdog)
{
    return CLAMP((clock_now() - watchdog->stalled_since) / 8, MIN_ASK_INTERVAL, MAX_ASK_INTERVAL);
}

static void publish_stall(struct watchdog *watchdog, const struct watched *watched, int peer)
{
    struct stall stall = {watchdog->stalled_since, watched->number, peer, watchdog->suspect};

    snprintf(stall.title, sizeof(stall.title), "%s", watched->title);
    control_set_stall(watched->control, &watchdog->ticket, stall);
}

/* Every rank gets the message, and only a collective call is the same on all. */
static void raise_about_call(const struct watched *watched, int code)
{
    if (watched->number)
        error_format("%s: %s", watched->title, error_text());
    else
        error_format("rank %d's %s: %s", watched->control->job.rank, watched->title, error_text());
    control_raise(watched->control, code, true);
}

/* ---- Links that fail ---- */

void watchdog_explain(struct watchdog *watchdog, const struct watched *watched, int code)
{
    if (code != LCAL_ERROR_MISMATCH && code != LCAL_ERROR_ABORTED) {
        error_format("%s failed: %s", control_own_name(watched->control).text, error_text());
        raise_about_call(watched, code);
        return;
    }
    watchdog->explain_until = clock_now() + TIME_TO_EXPLAIN;
    watchdog->stalled_since = clock_now();
    watchdog->next_check = 0;
    watchdog->unexplained.code = code;
    snprintf(watchdog->unexplained.text, sizeof(watchdog->unexplained.text), "%s", error_text());
}

/* ---- Ranks that hold others up ---- */

static struct suspect suspect_peer(const struct watched *watched, const struct report *peer)
{
    bool answered = peer->answered_at > 0;
    bool is_stalled = peer->status.suspect.rank >= 0;

    if (peer->silent_for > (answered ? MIN(SILENCE, watched->timeout / 4) : 0))
        return (struct suspect){watched->peer, peer->cannot_ask ? IS_SLOW : IS_SILENT};
    if (!answered || (watched->number && peer->status.calls.begun >= watched->number))
        return (struct suspect){watched->peer, IS_SLOW, is_stalled};
    return (struct suspect){watched->peer, watched->number && is_stalled ? IS_ELSEWHERE : IS_ABSENT,
                            is_stalled};
}

/* A chain of waits is the fault of the rank at its end. A cycle has no end, and is the fault of a
 * rank that has not made the collective call that others are in. */
static int guilt(struct suspect suspect)
{
    return !suspect.is_stalled ? 2 : suspect.reason == IS_ELSEWHERE;
}

/* A stalled peer passes on its own suspect, so that the blame travels down a chain of waits. One
 * that is out of date could go round a cycle for ever, but for the count of hops. */
static struct suspect find_suspect(const struct watched *watched, const struct report *peer)
{
    const struct control_job *job = &watched->control->job;
    struct suspect own = suspect_peer(watched, peer);
    struct suspect passed_on = peer->status.suspect;

    if (!own.is_stalled || ++passed_on.hops >= job->size ||
        (passed_on.rank == job->rank && passed_on.reason != IS_ELSEWHERE))
        return own;
    bool is_news = passed_on.rank != own.rank;
    return guilt(passed_on) + is_news > guilt(own) ? passed_on : own;
}

static int blame(const struct watchdog *watchdog, const struct watched *watched)
{
    static const char *const reasons[] = {
        [IS_SLOW] = "has not done its part",
        [IS_SILENT] = "is stopped or cut off, and has not answered",
        [IS_ABSENT] = "is alive but has not made the call",
        [IS_ELSEWHERE] =
            "waits for something else, and has not made the call that its peers are in,",
    };
    bool is_in_cycle = watchdog->suspect.is_stalled && watchdog->suspect.reason == IS_ABSENT;

    error_format("%s %s in %g s; %s raise LCCL_TIMEOUT",
                 control_name(watched->control, watchdog->suspect.rank).text,
                 reasons[CLAMP(watchdog->suspect.reason, IS_SLOW, IS_ELSEWHERE)],
                 clock_seconds(watched->timeout),
                 is_in_cycle ? "it is itself waiting, so look for a deadlock before you"
                             : "look there, or");
    return control_explain_attempt(watched->control, watchdog->suspect.rank, LCAL_ERROR_TIMEOUT);
}

static int blame_departed(const struct watched *watched, const struct report *peer)
{
    if (peer->presence == PEER_LEFT)
        return audit_blame_departure(
            watched->control, &(struct departure){watched->peer, peer->status.calls.finished});

    int code = peer->presence == PEER_PRESENT
                   ? failure_detector_blame_host(watched->control, watched->peer)
                   : error_set(LCAL_ERROR_PEER_LOST, "%s has died or left; see its output",
                               control_name(watched->control, watched->peer).text);
    return control_explain_attempt(watched->control, watched->peer, code);
}

static bool is_gone(const struct report *peer)
{
    return peer->presence != PEER_PRESENT || peer->out_of_reach;
}

static int judge_stall(struct watchdog *watchdog, const struct watched *watched,
                       const struct report *peer)
{
    int64_t stalled = clock_now() - watchdog->stalled_since;

    /* Its last message, or the fault that made it leave, may still be on the way. */
    watchdog->departed = is_gone(peer) ? watchdog->departed + 1 : 0;
    if (watchdog->departed > CHECKS_AFTER_DEPARTURE)
        return blame_departed(watched, peer);

    watchdog->suspect = find_suspect(watched, peer);
    publish_stall(watchdog, watched, watched->peer);
    if (stalled >= watched->timeout)
        return blame(watchdog, watched);
    if (stalled < TIME_FOR_DEATH_NOTICE)
        return 0;
    /* libfabric connects on first use, and says nothing if it cannot accept a connection. */
    if (watchdog->suspect.reason == IS_SLOW && watched->transport->fabric &&
        event_loop_lacks_descriptors())
        return error_system(LCAL_ERROR_TRANSPORT, "%s cannot connect over the fabric",
                            control_own_name(watched->control).text);
    return peer->silent_for ? 0 : transport_failure(watched->transport);
}

/* ---- Waits with nobody to blame ---- */

/* Asks as many ranks ahead as have been found gone, so that a large job takes few checks. */
static bool have_all_peers_left(struct watchdog *watchdog, struct control *control)
{
    int size = control->job.size;
    int last = MIN(2 * watchdog->peers_gone + 1, size - 1);
    struct report peer;

    for (int distance = watchdog->peers_gone + 1; distance <= last; distance++) {
        control_inquire(control, (control->job.rank + distance) % size, 2 * ask_interval(watchdog),
                        &peer);
        if (is_gone(&peer) && distance == watchdog->peers_gone + 1)
            watchdog->peers_gone++;
    }
    return size > 1 && watchdog->peers_gone == size - 1;
}

static int judge_open_wait(struct watchdog *watchdog, const struct watched *watched)
{
    const struct control_job *job = &watched->control->job;
    int64_t stalled = clock_now() - watchdog->stalled_since;
    bool from_any = watched->peer == WATCHDOG_ANY_PEER;

    publish_stall(watchdog, watched, -1);
    watchdog->departed += from_any && have_all_peers_left(watchdog, watched->control);
    if (watchdog->departed > CHECKS_AFTER_DEPARTURE)
        return error_set(LCAL_ERROR_PEER_LOST,
                         "%s%s exited or destroyed its communicator; see its output",
                         control_name(watched->control, (job->rank + 1) % job->size).text,
                         job->size > 2 ? ", like every other peer," : "");
    if (stalled >= watched->timeout)
        return error_set(LCAL_ERROR_TIMEOUT,
                         "nothing came to rank %d in %g s; check the tags, look at the rank that "
                         "should send or signal, or raise LCCL_TIMEOUT",
                         job->rank, clock_seconds(watched->timeout));
    bool may_be_broken = from_any && !watchdog->departed && stalled >= TIME_FOR_DEATH_NOTICE;
    int broken = may_be_broken ? transport_failure(watched->transport) : 0;
    if (broken)
        error_format("%s failed: %s", control_own_name(watched->control).text, error_text());
    return broken;
}

/* ---- Checking ---- */

static int judge_explanation(const struct watchdog *watchdog)
{
    if (clock_now() < watchdog->explain_until)
        return 0;
    return error_set(watchdog->unexplained.code, "%s", watchdog->unexplained.text);
}

void watchdog_check(struct watchdog *watchdog, const struct watched *watched)
{
    bool has_peer =
        watched->peer != WATCHDOG_ANY_PEER && watched->peer != watched->control->job.rank;
    struct report peer;

    if (has_peer)
        control_inquire(
            watched->control, watched->peer,
            watchdog->explain_until ? 0 : MIN(ask_interval(watchdog), watched->timeout / 16),
            &peer);
    if (control_is_explaining_mismatch(watched->control))
        return;
    int code = watchdog->explain_until ? judge_explanation(watchdog)
               : has_peer              ? judge_stall(watchdog, watched, &peer)
                                       : judge_open_wait(watchdog, watched);
    if (code)
        raise_about_call(watched, code);
}
