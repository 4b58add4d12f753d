/* This is a hash table of first-in, first-out queues, one for each key. Matching uses it to find
 * the oldest request or message of a peer and tag, however many others are waiting. */
#ifndef P2P_QUEUES_H
#define P2P_QUEUES_H

#include <stdint.h>

#include "base/hash.h"
#include "p2p/list.h"

/* An item's place in a queue. */
struct queued {
    struct list place;
    uint64_t key;
};

struct queues {
    struct list *buckets; /* each in order of adding, with the keys mixed */
    size_t bucket_count;  /* a power of two */
    size_t item_count;
};

int queues_open(struct queues *queues);
void queues_close(struct queues *queues); /* also takes a zeroed one */

/* Does nothing if memory is short, which costs only time. */
void queues_grow(struct queues *queues);

static inline struct list *queues_bucket(const struct queues *queues, uint64_t key)
{
    return &queues->buckets[hash_add(0, key) & (queues->bucket_count - 1)];
}

static inline void queues_append(struct queues *queues, struct queued *item, uint64_t key)
{
    if (++queues->item_count > queues->bucket_count)
        queues_grow(queues);
    item->key = key;
    list_append(queues_bucket(queues, key), &item->place);
}

static inline void queues_remove(struct queues *queues, const struct queued *item)
{
    queues->item_count--;
    list_remove(&item->place);
}

/* The oldest item with the key, or null. */
static inline struct queued *queues_first(const struct queues *queues, uint64_t key)
{
    const struct list *bucket = queues_bucket(queues, key);

    for (struct list *place = bucket->next; place != bucket; place = place->next)
        if (ITEM_OF(place, struct queued, place)->key == key)
            return ITEM_OF(place, struct queued, place);
    return NULL;
}

#endif
