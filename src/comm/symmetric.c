#include "comm/symmetric.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "control/mismatch.h"

struct symmetric_block {
    size_t offset;
    size_t bytes;
    struct symmetric_block *next;
};

/* ---- Agreeing ---- */

enum change_kind { ALLOCATES, FREES, FREES_NULL };

struct heap_change {
    uint64_t kind;
    uint64_t amount; /* the size to allocate, or the offset to free */
};

static bool answer(const void *changes, int rank, uint64_t *key, struct text *words)
{
    const struct heap_change *change = (const struct heap_change *)changes + rank;

    if (change->kind == ALLOCATES)
        text_add(words, "%" PRIu64 " bytes", change->amount);
    else if (change->kind == FREES)
        text_add(words, "the block at offset %" PRIu64 " to be freed", change->amount);
    else
        text_add(words, "null to be freed");
    *key = hash_add_text(0, words->start);
    return true;
}

static int compare_changes(const struct op_driver *driver, const struct heap_change *changes)
{
    const struct control_job *job = &driver->control->job;

    if (!mismatch_describe(
            &(struct mismatch_query){job->size, job->members, changes, "asked for", answer}))
        return 0;
    return error_set(LCAL_ERROR_MISMATCH,
                     "symmetric heap: %s; every rank must allocate and free alike", error_text());
}

/* The comparison on a stream, behind the AllGather of the changes. */
struct compare_op {
    struct op op;
    struct heap_change *changes;
};

/* The ranks have acted already, so after a mismatch their heaps differ for good. */
static int advance_compare(struct op *op)
{
    int code = compare_changes(op->driver, ((struct compare_op *)op)->changes);

    if (code)
        control_raise(op->driver->control, code, true);
    return code;
}

static void describe_compare(const struct op *op, struct text *title)
{
    (void)op;
    text_add(title, "a change to the symmetric heap");
}

static void end_compare(struct op *op, int code)
{
    (void)code;
    free(((struct compare_op *)op)->changes);
}

static int queue_compare(struct op_driver *driver, struct heap_change *changes,
                         struct stream *stream)
{
    static const struct op_type type = {
        .advance = advance_compare, .describe = describe_compare, .end = end_compare};
    struct compare_op self = {.changes = changes};
    int code = op_open(&self.op, &type, driver, stream)
                   ?: op_submit(&self.op, stream,
                                (struct task){.poll = op_poll, .state_bytes = sizeof(self)});

    if (code) {
        op_driver_abort(driver, "could not queue a change to the symmetric heap");
        free(changes);
    }
    return code;
}

static int agree(struct collective_queue *queue, struct heap_change change, struct stream *stream)
{
    struct heap_change *changes = malloc(queue->size * sizeof(change));

    if (!changes)
        return error_no_memory("the symmetric heap's block list");
    changes[queue->rank] = change;

    int code = collective_op_share(queue, changes, sizeof(change), stream);
    if (!code && stream)
        return queue_compare(queue->driver, changes, stream);
    if (!code)
        code = compare_changes(queue->driver, changes);
    free(changes);
    return code;
}

/* ---- The list of blocks ---- */

/* Takes the first gap that fits. */
static int place(struct symmetric *heap, struct symmetric_block *block, size_t bytes)
{
    size_t widest = 0;

    block->offset = 0;
    for (struct symmetric_block **next = &heap->blocks;; next = &(*next)->next) {
        size_t gap = (*next ? (*next)->offset : heap->bytes) - block->offset;

        if (gap >= bytes) {
            block->bytes = MIN(round_up(bytes, CACHE_LINE), gap); /* the heap may end in mid-line */
            block->next = *next;
            *next = block;
            return 0;
        }
        widest = MAX(widest, gap);
        if (!*next)
            return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                             "SymMalloc: %zu bytes do not fit in the heap of %zu bytes, whose "
                             "widest gap is %zu; free some, or init with a larger window",
                             bytes, heap->bytes, widest);
        block->offset = (*next)->offset + (*next)->bytes;
    }
}

int symmetric_allocate(struct symmetric *heap, size_t bytes, struct stream *stream, void **start)
{
    /* Before agreeing, so that no rank can fail alone afterwards. */
    struct symmetric_block *block = malloc(sizeof(*block));

    if (!block)
        return error_no_memory("the symmetric heap's block list");
    int code = agree(heap->queue, (struct heap_change){ALLOCATES, bytes}, stream);
    if (!code && bytes)
        code = place(heap, block, bytes);
    if (code || !bytes)
        free(block);
    else
        *start = heap->window + block->offset;
    return code;
}

int symmetric_free(struct symmetric *heap, void *start, struct stream *stream)
{
    size_t offset = (uintptr_t)start - (uintptr_t)heap->window;
    struct symmetric_block **link = &heap->blocks;

    if (!start)
        return agree(heap->queue, (struct heap_change){FREES_NULL}, stream);
    while (*link && (*link)->offset != offset)
        link = &(*link)->next;

    struct symmetric_block *block = *link;
    if (!block)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "SymFree: %p is not a live block from LcalSymMalloc on this communicator",
                         start);
    TRY(agree(heap->queue, (struct heap_change){FREES, offset}, stream));
    *link = block->next;
    free(block);
    return 0;
}

size_t symmetric_block_bytes(const struct symmetric *heap, const void *start)
{
    for (const struct symmetric_block *block = heap->blocks; block; block = block->next)
        if (heap->window + block->offset == start)
            return block->bytes;
    return 0;
}

void symmetric_close(struct symmetric *heap)
{
    while (heap->blocks) {
        struct symmetric_block *block = heap->blocks;

        heap->blocks = block->next;
        free(block);
    }
}
