#include "comm/batch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "device_emu/stream.h"

enum { TITLE_BYTES = 64 };

/* A batch's errands on one communicator. */
struct bundle {
    struct comm *comm; /* null once the bundle has ended */
    struct errand *errands;
    int **senders;
    int count;
    uint64_t moves;
    struct watch watch;
};

/* All that goes to one stream. */
struct batch {
    struct bundle *bundles;
    int count;
    int failure_code;
    char failure[ERROR_TEXT_BYTES];
    struct errand *errands;
    int **senders;
};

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
static void investigate(struct bundle *bundle, const struct courier_news *news, int code)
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
static int advance_bundle(struct bundle *bundle, bool review)
{
    struct comm *comm = bundle->comm;
    struct courier_news news;
    char title[TITLE_BYTES];

    if (control_failed(&comm->control))
        courier_stop(&comm->courier);
    int code = courier_advance(&comm->courier, bundle->errands, bundle->count, &news);
    bool moved = news.moves != bundle->moves;

    bundle->moves = news.moves;
    if (code || (news.unfinished >= 0 && !moved && review &&
                 watch_is_due(&bundle->watch, comm->settings.options.timeout)))
        investigate(bundle, &news, code);
    if (control_failed(&comm->control) && news.unfinished >= 0) {
        courier_stop(&comm->courier);
        return comm_failure_of(comm, title_of(&bundle->errands[news.unfinished], news.peer, title));
    }
    if (!moved && news.unfinished >= 0)
        return PROGRESS_STUCK;
    if (!bundle->watch.explain_until)
        watch_note_progress(&bundle->watch, &comm->control);
    return news.unfinished < 0 ? PROGRESS_DONE : PROGRESS_MOVED;
}

/* The last store lets the communicator be destroyed. */
static void end_bundle(struct batch *batch, struct bundle *bundle, int code)
{
    if (code && !batch->failure_code) {
        batch->failure_code = code;
        snprintf(batch->failure, sizeof(batch->failure), "%s", error_text());
    }
    for (int i = 0; i < bundle->count && !code; i++)
        if (bundle->senders[i])
            *bundle->senders[i] = bundle->errands[i].peer;
    bundle->comm->bundles--;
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

static void withdraw(struct batch *batch)
{
    for (struct bundle *bundle = batch->bundles; bundle < batch->bundles + batch->count; bundle++) {
        courier_withdraw(&bundle->comm->courier, bundle->errands, bundle->count);
        bundle->comm->bundles--;
    }
}

/* The entries of one communicator are next to each other. */
static int fill(struct batch *batch, const struct batch_entry *entries, int count)
{
    batch->count = batch->failure_code = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        struct bundle *bundle = &batch->bundles[batch->count];

        for (; end < count && entries[end].comm == entries[first].comm; end++) {
            batch->errands[end] = entries[end].errand;
            batch->senders[end] = entries[end].sender;
        }
        bundle->comm = entries[first].comm;
        bundle->errands = batch->errands + first;
        bundle->senders = batch->senders + first;
        bundle->count = end - first;
        bundle->moves = 0;
        bundle->watch = (struct watch){0};
        int code = courier_accept(&bundle->comm->courier, bundle->errands, bundle->count);
        if (code) {
            withdraw(batch);
            return code;
        }
        bundle->comm->bundles++;
        batch->count++;
    }
    return 0;
}

static struct batch *allocate(const struct batch_entry *entries, int count)
{
    int bundles = 1;

    for (int i = 1; i < count; i++)
        bundles += entries[i].comm != entries[i - 1].comm;
    struct batch *batch = malloc(sizeof(*batch) + bundles * sizeof(struct bundle) +
                                 count * (sizeof(struct errand) + sizeof(int *)));
    if (batch) {
        batch->bundles = (struct bundle *)(batch + 1);
        batch->errands = (struct errand *)(batch->bundles + bundles);
        batch->senders = (int **)(batch->errands + count);
    }
    return batch;
}

static int submit_to(struct stream *stream, const struct batch_entry *entries, int count)
{
    struct batch *batch = allocate(entries, count);
    int code = batch ? fill(batch, entries, count) : error_no_memory("sends and receives");

    if (!code && stream) {
        code = stream_submit(stream, &(struct task){.poll = take_turn_on_stream,
                                                    .state = &batch,
                                                    .state_bytes = sizeof(struct batch *)});
        if (!code)
            return 0; /* the task frees the batch */
        withdraw(batch);
    }
    if (!code)
        code = stream_run_here(take_turn, batch);
    free(batch);
    return code;
}

static bool comes_before(const struct batch_entry *entry, const struct batch_entry *other)
{
    if (entry->stream != other->stream)
        return (uintptr_t)entry->stream > (uintptr_t)other->stream;
    return (uintptr_t)entry->comm < (uintptr_t)other->comm;
}

int batch_submit(struct batch_entry *entries, int count)
{
    /* By stream, with the null stream last since it waits; otherwise the order stays. */
    for (int i = 1; i < count; i++) {
        for (int j = i; j > 0 && comes_before(&entries[j], &entries[j - 1]); j--) {
            struct batch_entry entry = entries[j];

            entries[j] = entries[j - 1];
            entries[j - 1] = entry;
        }
    }
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].stream == entries[first].stream)
            end++;
        TRY(submit_to(entries[first].stream, entries + first, end - first));
    }
    return 0;
}
