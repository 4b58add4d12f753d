#include "comm/bundle.h"

#include "base/clock.h"

enum { TITLE_BYTES = 64 };

/* ---- The timeline ---- */

static struct trace_label label_of(const struct errand *errand)
{
    bool from_any = errand->peer == ANY_PEER;

    return (struct trace_label){
        errand->sends ? "Send to"
        : from_any    ? "Recv from any rank"
                      : "Recv from",
        from_any ? NO_PEER : errand->peer,
        .figures = {{"tag", errand->tag}, {"bytes", errand->count * type_size(errand->type)}}};
}

/* The labels wait for the end, when the courier has let go and each receive knows its sender. */
static __attribute__((cold)) void record_turn(const struct bundle *bundle, int status, int peer)
{
    for (int i = 0; status <= PROGRESS_DONE && i < bundle->count; i++) {
        struct trace_label label = label_of(&bundle->errands[i]);

        if (bundle->count == 1)
            bundle->recording->call.label = label;
        else
            recording_mark(bundle->recording, &label);
    }
    recording_note_turn(bundle->recording, status, peer == ANY_PEER ? NO_PEER : peer);
}

static __attribute__((cold)) void begin_recording(struct bundle *bundle)
{
    bundle->recording = recording_begin(
        bundle->comm->timeline,
        &(struct trace_label){"Group", NO_PEER, .figures = {{"calls", bundle->count}}});
}

/* ---- Running ---- */

static const char *title_of(const struct errand *errand, int peer, char title[TITLE_BYTES])
{
    if (peer == ANY_PEER)
        snprintf(title, TITLE_BYTES, "Recv from any rank, tag %d", errand->tag);
    else
        snprintf(title, TITLE_BYTES, "%s rank %d, tag %d", errand->sends ? "Send to" : "Recv from",
                 peer, errand->tag);
    return title;
}

/* `code` is the courier's error, or 0 if the errand is merely stuck. */
static __attribute__((cold)) void investigate(struct bundle *bundle,
                                              const struct courier_news *news, int code)
{
    struct comm *comm = bundle->comm;
    char title[TITLE_BYTES];
    struct watched watched = {
        .control = &comm->control,
        .transport = &comm->transport,
        .timeout = comm->settings.options.timeout,
        .peer = news->peer == ANY_PEER ? comm->rank : news->peer,
        .title = title_of(&bundle->errands[MAX(news->unfinished, 0)], news->peer, title)};

    if (code == LCAL_ERROR_MISMATCH) {
        error_format("Recv: %s", error_text());
        control_raise(&comm->control, code, true);
    } else if (code) {
        watch_explain(&bundle->watch, &watched, code);
    } else if (watched.peer != comm->rank) {
        watch_look(&bundle->watch, &watched);
    } else if (clock_now() - bundle->watch.stalled_since >= watched.timeout) {
        error_format("%s: nothing came to rank %d in %g s; check the tags, or raise LCCL_TIMEOUT",
                     title, comm->rank, clock_seconds(watched.timeout));
        control_raise(&comm->control, LCAL_ERROR_TIMEOUT, true);
    }
}

int bundle_take_turn(void *state, bool review)
{
    struct bundle *bundle = state;
    struct comm *comm = bundle->comm;
    struct courier_news news;
    char title[TITLE_BYTES];

    if (comm->timeline && !bundle->recording)
        begin_recording(bundle);
    if (control_failed(&comm->control))
        courier_stop(&comm->courier);
    int code = courier_advance(&comm->courier, bundle->errands, bundle->count, &news);
    bool moved = news.moves != bundle->moves;

    bundle->moves = news.moves;
    if (code || (news.unfinished >= 0 && !moved && review &&
                 watch_is_due(&bundle->watch, comm->settings.options.timeout)))
        investigate(bundle, &news, code);
    int status = news.unfinished < 0 ? PROGRESS_DONE : moved ? PROGRESS_MOVED : PROGRESS_STUCK;
    if (control_failed(&comm->control) && news.unfinished >= 0) {
        courier_stop(&comm->courier);
        status =
            comm_failure_of(comm, title_of(&bundle->errands[news.unfinished], news.peer, title));
    } else if (status != PROGRESS_STUCK && !bundle->watch.explain_until) {
        watch_note_progress(&bundle->watch, &comm->control);
    }
    if (bundle->recording)
        record_turn(bundle, status, news.peer);
    return status;
}
