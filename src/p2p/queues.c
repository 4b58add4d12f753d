#include "p2p/queues.h"

#include <stdlib.h>

#include "base/error.h"

enum { MIN_BUCKETS = 16 };

static bool resize(struct queues *queues, size_t bucket_count)
{
    struct queues larger = {malloc(bucket_count * sizeof(struct list)), bucket_count,
                            queues->item_count};

    if (!larger.buckets)
        return false;
    for (size_t i = 0; i < bucket_count; i++)
        list_init(&larger.buckets[i]);
    for (size_t i = 0; i < queues->bucket_count; i++) {
        while (!list_is_empty(&queues->buckets[i])) {
            struct queued *item = ITEM_OF(queues->buckets[i].next, struct queued, place);

            list_remove(&item->place);
            list_append(queues_bucket(&larger, item->key), &item->place);
        }
    }
    free(queues->buckets);
    *queues = larger;
    return true;
}

int queues_open(struct queues *queues)
{
    return resize(queues, MIN_BUCKETS) ? 0 : error_no_memory("sends and receives");
}

void queues_grow(struct queues *queues)
{
    resize(queues, 2 * queues->bucket_count);
}

void queues_close(struct queues *queues)
{
    free(queues->buckets);
}
