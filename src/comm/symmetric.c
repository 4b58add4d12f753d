#include "comm/symmetric.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "comm/ops/collective_op.h"

struct symmetric_block {
    size_t offset;
    size_t bytes;
    struct symmetric_block *next;
};

/* ---- Agreeing ---- */

enum deed { ALLOCATES, FREES, FREES_NULL };

struct wish {
    uint64_t deed;
    uint64_t amount; /* the size to allocate, or the offset to free */
};

struct ballot {
    struct comm *comm;
    struct wish wishes[];
};

static bool answer(const void *wishes, int rank, uint64_t *key, struct text *words)
{
    const struct wish *wish = (const struct wish *)wishes + rank;

    if (wish->deed == ALLOCATES)
        text_add(words, "%" PRIu64 " bytes", wish->amount);
    else if (wish->deed == FREES)
        text_add(words, "the block at offset %" PRIu64 " to be freed", wish->amount);
    else
        text_add(words, "null to be freed");
    *key = hash_add_text(0, words->start);
    return true;
}

static int count_votes(const struct ballot *ballot)
{
    const struct comm *comm = ballot->comm;
    struct poll_of_ranks poll = {comm->size, comm->roster->members, ballot->wishes, "asked for",
                                 answer};
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    if (!member_describe_dissent(&poll, &text))
        return 0;
    return error_set(LCAL_ERROR_MISMATCH,
                     "symmetric heap: %s; every rank must allocate and free alike", buffer);
}

/* The count on a stream, behind the AllGather of the votes. */
struct count_op {
    struct op op;
    struct ballot *ballot;
};

/* The ranks have acted already, so after a mismatch their heaps differ for good. */
static int advance_count(struct op *op)
{
    int code = count_votes(((struct count_op *)op)->ballot);

    if (code)
        control_raise(op->driver->control, code, true);
    return code;
}

static void describe_count(const struct op *op, struct text *title)
{
    (void)op;
    text_add(title, "a change to the symmetric heap");
}

static void end_count(struct op *op, int code)
{
    (void)code;
    free(((struct count_op *)op)->ballot);
}

static int queue_count(struct ballot *ballot, struct stream *stream)
{
    static const struct op_type type = {
        .advance = advance_count, .describe = describe_count, .end = end_count};
    struct comm *comm = ballot->comm;
    struct count_op count = {.ballot = ballot};
    int code = op_open(&count.op, &type, &comm->driver, stream)
                   ?: op_submit(&count.op, stream,
                                (struct task){.poll = op_poll, .state_bytes = sizeof(count)});

    if (code) {
        comm_abort(comm, "could not queue a change to the symmetric heap");
        free(ballot);
    }
    return code;
}

static int agree(struct comm *comm, struct wish wish, struct stream *stream)
{
    struct ballot *ballot = malloc(sizeof(*ballot) + comm->size * sizeof(wish));

    if (!ballot)
        return error_no_memory("the symmetric heap's books");
    ballot->comm = comm;
    ballot->wishes[comm->rank] = wish;

    struct collective_op op = {.comm = comm,
                               call_make(ALLGATHER, sizeof(wish), HCCL_DATA_TYPE_UINT8, 0, 0),
                               &ballot->wishes[comm->rank],
                               ballot->wishes};
    int code = collective_op_submit(&op, stream);
    if (!code && stream)
        return queue_count(ballot, stream);
    if (!code)
        code = count_votes(ballot);
    free(ballot);
    return code;
}

/* ---- The books ---- */

/* Takes the first gap that fits. */
static int place(struct comm *comm, struct symmetric_block *block, size_t bytes)
{
    size_t heap_bytes = comm->settings.window_bytes;
    size_t widest = 0;

    block->offset = 0;
    for (struct symmetric_block **next = &comm->symmetric.blocks;; next = &(*next)->next) {
        size_t gap = (*next ? (*next)->offset : heap_bytes) - block->offset;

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
                             bytes, heap_bytes, widest);
        block->offset = (*next)->offset + (*next)->bytes;
    }
}

int symmetric_allocate(struct comm *comm, size_t bytes, struct stream *stream, void **start)
{
    /* Before agreeing, so that no rank can fail alone afterwards. */
    struct symmetric_block *block = malloc(sizeof(*block));

    if (!block)
        return error_no_memory("the symmetric heap's books");
    int code = agree(comm, (struct wish){ALLOCATES, bytes}, stream);
    if (!code && bytes)
        code = place(comm, block, bytes);
    if (code || !bytes)
        free(block);
    else
        *start = comm->window + block->offset;
    return code;
}

int symmetric_free(struct comm *comm, void *start, struct stream *stream)
{
    size_t offset = (uintptr_t)start - (uintptr_t)comm->window;
    struct symmetric_block **link = &comm->symmetric.blocks;

    if (!start)
        return agree(comm, (struct wish){FREES_NULL}, stream);
    while (*link && (*link)->offset != offset)
        link = &(*link)->next;

    struct symmetric_block *block = *link;
    if (!block)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "SymFree: %p is not a live block from LcalSymMalloc on this communicator",
                         start);
    TRY(agree(comm, (struct wish){FREES, offset}, stream));
    *link = block->next;
    free(block);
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
