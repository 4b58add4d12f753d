#include "comm/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/inline.h"
#include "device_emu/stream.h"

enum { TITLE_BYTES = 64 };

/* A batch's errands on one communicator. */
struct bundle {
    struct comm *comm; /* null once the bundle has ended */
    struct errand *errands;
    int count;
    uint64_t moves;
    struct recording *recording; /* on the timeline, or null */
    struct watch watch;          /* comes last */
};

/* All that goes to one stream. */
struct batch {
    struct stream *stream;
    size_t bytes;
    struct batch *next; /* of the same group, until it is submitted */
    struct bundle *bundles;
    int count;
    int failure_code;
    char failure[ERROR_TEXT_BYTES];
    struct errand *errands; /* the room that no bundle has taken yet */
};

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

/* Returns an enum progress or an error code. */
static int advance_bundle(void *state, bool review)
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

/* The last store lets the communicator be destroyed. */
static void end_bundle(struct batch *batch, struct bundle *bundle, int code)
{
    if (code && !batch->failure_code) {
        batch->failure_code = code;
        snprintf(batch->failure, sizeof(batch->failure), "%s", error_text());
    }
    bundle->comm->side_calls--;
    bundle->comm = NULL;
}

static int take_turn(void *state, bool review)
{
    struct batch *batch = state;
    bool moved = false;
    bool done = true;

    for (struct bundle *bundle = batch->bundles; bundle < batch->bundles + batch->count; bundle++) {
        if (!bundle->comm)
            continue;
        int status = advance_bundle(bundle, review);
        if (status <= PROGRESS_DONE)
            end_bundle(batch, bundle, status);
        moved |= status != PROGRESS_STUCK;
        done &= !bundle->comm;
    }
    if (!done)
        return moved ? PROGRESS_MOVED : PROGRESS_STUCK;
    return batch->failure_code ? error_set(batch->failure_code, "%s", batch->failure) : 0;
}

static int take_turn_on_stream(void *state, bool review)
{
    struct batch *batch = *(struct batch **)state;
    int status = take_turn(batch, review);

    if (status <= PROGRESS_DONE)
        free(batch);
    return status;
}

/* ---- Submitting ---- */

/* Clearing the watch's message too would take a fifth of a short send's time. */
static void open_bundle(struct bundle *bundle, struct comm *comm, struct errand *errands, int count)
{
    memset(bundle, 0, offsetof(struct bundle, watch.unexplained));
    bundle->comm = comm;
    bundle->errands = errands;
    bundle->count = count;
}

/* Moves in the entries that share the stream and the communicator of the first. */
static void add_bundle(struct batch *batch, struct batch_entry *first, struct batch_entry *end)
{
    struct bundle *bundle = &batch->bundles[batch->count++];

    open_bundle(bundle, first->comm, batch->errands, 0);
    for (struct batch_entry *entry = first; entry < end; entry++) {
        if (entry->stream != first->stream || entry->comm != first->comm)
            continue;
        entry->placed = batch->errands++;
        *entry->placed = entry->errand;
        batch->bytes += entry->errand.count * type_size(entry->errand.type);
        bundle->count++;
    }
    first->comm->side_calls++;
}

/* Of the entries that share the stream of the first. */
static struct batch *make_batch(struct batch_entry *first, struct batch_entry *end)
{
    int count = 0;
    int bundles = 1; /* at most */

    for (const struct batch_entry *entry = first; entry < end; entry++) {
        count += entry->stream == first->stream;
        bundles += entry->stream == first->stream && entry->comm != first->comm;
    }
    struct batch *batch =
        malloc(sizeof(*batch) + bundles * sizeof(struct bundle) + count * sizeof(struct errand));
    if (!batch)
        return NULL;
    batch->stream = first->stream;
    batch->bytes = 0;
    batch->count = batch->failure_code = 0;
    batch->bundles = (struct bundle *)(batch + 1);
    batch->errands = (struct errand *)(batch->bundles + bundles);
    for (struct batch_entry *entry = first; entry < end; entry++)
        if (entry->stream == first->stream && !entry->placed)
            add_bundle(batch, entry, end);
    return batch;
}

/* Lists them with that of the null stream last, since it waits. */
static int make_batches(struct batch_entry *entries, int count, struct batch **list)
{
    for (int i = 0; i < count; i++) {
        if (entries[i].placed)
            continue;
        struct batch *batch = make_batch(&entries[i], entries + count);
        struct batch **place = list;

        if (!batch)
            return error_no_memory("sends and receives");
        while (*place && (*place)->stream)
            place = &(*place)->next;
        batch->next = *place;
        *place = batch;
    }
    return 0;
}

/* In the order of submission, whatever their streams; neighbours go in one call. */
static int accept_errands(const struct batch_entry *entries, int count)
{
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].comm == entries[first].comm &&
               entries[end].stream == entries[first].stream)
            end++;
        TRY(courier_accept(&entries[first].comm->courier, entries[first].placed, end - first));
    }
    return 0;
}

static void discard(struct batch *batch)
{
    for (struct bundle *bundle = batch->bundles; bundle < batch->bundles + batch->count; bundle++) {
        if (!bundle->comm)
            continue;
        courier_withdraw(&bundle->comm->courier, bundle->errands, bundle->count);
        bundle->comm->side_calls--;
    }
    free(batch);
}

OUTLINE int submit_batches(struct batch_entry *entries, int count)
{
    struct batch *batch = NULL;

    for (int i = 0; i < count; i++)
        entries[i].placed = NULL;
    int code = make_batches(entries, count, &batch);
    if (!code)
        code = accept_errands(entries, count);
    for (struct batch *next; batch; batch = next) {
        next = batch->next;
        if (!code && batch->stream) {
            code =
                stream_submit(batch->stream, &(struct task){.poll = take_turn_on_stream,
                                                            .state = &batch,
                                                            .state_bytes = sizeof(struct batch *),
                                                            .work_bytes = batch->bytes});
            if (!code)
                continue; /* the task frees the batch */
        }
        if (!code)
            code = stream_run_here(take_turn, batch);
        discard(batch);
    }
    return code;
}

/* The usual case, a few errands on one communicator's null stream, needs no batch. */
int batch_submit(struct batch_entry *entries, int count)
{
    struct errand errands[FEW_ENTRIES];

    if (count == 0 || count > FEW_ENTRIES)
        return submit_batches(entries, count);
    struct comm *comm = entries->comm;
    for (int i = 0; i < count; i++) {
        if (entries[i].stream || entries[i].comm != comm)
            return submit_batches(entries, count);
        errands[i] = entries[i].errand;
    }
    struct bundle bundle;
    open_bundle(&bundle, comm, errands, count);
    TRY(courier_accept(&comm->courier, errands, count));
    comm->side_calls++;
    int code = stream_run_here(advance_bundle, &bundle);
    comm->side_calls--;
    return code;
}
