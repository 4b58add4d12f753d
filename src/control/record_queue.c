#include "control/record_queue.h"

#include <stdlib.h>
#include <string.h>

#define LIFETIME (5 * SECOND)

static struct batch *open_batch(struct record_queue *queue, int asker)
{
    struct batch *batch = malloc(sizeof(*batch) + BATCH_BYTES);
    struct batch **end = queue->open ? &queue->open->next : &queue->first;

    if (!batch)
        return NULL;
    *batch = (struct batch){NULL, ++queue->batches_made, clock_now() + LIFETIME, .asker = asker};
    while (*end)
        end = &(*end)->next;
    queue->bytes += BATCH_BYTES;
    return *end = queue->open = batch;
}

void record_queue_add(struct record_queue *queue, int asker, const struct record *record)
{
    struct batch *batch = queue->open;

    if (!batch || batch->asker != asker || batch->bytes + record->bytes > BATCH_BYTES)
        batch = queue->bytes < MAX_QUEUED_BYTES ? open_batch(queue, asker) : NULL;
    if (!batch)
        return;
    memcpy(batch->records + batch->bytes, record, record->bytes);
    batch->bytes += record->bytes;
}

void record_queue_drop(struct record_queue *queue, struct batch **place)
{
    struct batch *batch = *place;

    *place = batch->next;
    if (queue->open == batch)
        queue->open = NULL;
    queue->bytes -= BATCH_BYTES;
    free(batch);
}

int64_t record_queue_expire(struct record_queue *queue, int64_t now)
{
    while (queue->first && queue->first->expires_at <= now)
        record_queue_drop(queue, &queue->first);
    return queue->first ? queue->first->expires_at : NEVER;
}
