#include "comm/batch.h"

#include <stdlib.h>

#include "base/inline.h"
#include "comm/bundle.h"
#include "device_emu/stream.h"

/* All that goes to one stream. */
struct batch {
    struct stream *stream;
    size_t bytes;
    struct batch *next;     /* of the same group, until it is submitted */
    struct bundle *bundles; /* one for each communicator */
    int count;
    int failure_code;
    char failure[ERROR_TEXT_BYTES];
    struct errand *errands; /* the room that no bundle has taken yet */
};

/* ---- Running ---- */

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
        int status = bundle_take_turn(bundle, review);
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

/* Moves in the entries that share the stream and the communicator of the first. */
static void add_bundle(struct batch *batch, struct batch_entry *first, struct batch_entry *end)
{
    struct bundle *bundle = &batch->bundles[batch->count++];

    bundle_open(bundle, first->comm, batch->errands, 0);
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
    bundle_open(&bundle, comm, errands, count);
    TRY(courier_accept(&comm->courier, errands, count));
    comm->side_calls++;
    int code = stream_run_here(bundle_take_turn, &bundle);
    comm->side_calls--;
    return code;
}
