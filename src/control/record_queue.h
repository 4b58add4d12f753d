/* A record queue holds records (record.h) in batches until they are passed on. It is bounded in
 * time and in size, and drops what it has no room or memory for, so that it cannot harm the job. */
#ifndef CONTROL_RECORD_QUEUE_H
#define CONTROL_RECORD_QUEUE_H

#include "control/record.h"

enum { BATCH_BYTES = 32 << 10, MAX_QUEUED_BYTES = 64 << 20 };

struct batch {
    struct batch *next;
    uint64_t number; /* from 1 */
    int64_t expires_at;
    size_t bytes;
    int64_t asker;  /* the rank that they are for. A frame starts here. */
    char records[]; /* up to BATCH_BYTES */
};

/* Starts zeroed. */
struct record_queue {
    struct batch *first;
    struct batch *open; /* the last, if it may still grow; set it to null to prevent that */
    uint64_t batches_made;
    size_t bytes;
};

void record_queue_add(struct record_queue *queue, int asker, const struct record *record);

/* `place` is the queue's pointer to the batch. */
void record_queue_drop(struct record_queue *queue, struct batch **place);

/* Drops what is too old by then, which at NEVER is everything. Returns when to call again. */
int64_t record_queue_expire(struct record_queue *queue, int64_t now);

#endif
