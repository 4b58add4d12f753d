#include "device_emu/transfer.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/wait.h"

enum { BYTES_IN_A_TURN = MIB };

/* What is left to do. */
struct transfer {
    char *to;
    const char *from; /* null for a fill */
    size_t bytes;
    int value;
};

static void move(const struct transfer *transfer, size_t offset, size_t bytes)
{
    if (!bytes)
        return;
    if (transfer->from)
        memmove(transfer->to + offset, transfer->from + offset, bytes);
    else
        memset(transfer->to + offset, transfer->value, bytes);
}

static int poll_transfer(void *state, bool check_deadline)
{
    struct transfer *transfer = state;
    size_t bytes = MIN(transfer->bytes, BYTES_IN_A_TURN);
    /* Going forwards would overwrite what a later turn has to read. */
    bool backwards = (uintptr_t)transfer->to - (uintptr_t)transfer->from < transfer->bytes;

    (void)check_deadline;
    transfer->bytes -= bytes;
    move(transfer, backwards ? transfer->bytes : 0, bytes);
    if (!transfer->bytes)
        return PROGRESS_DONE;
    if (!backwards) {
        transfer->to += bytes;
        if (transfer->from)
            transfer->from += bytes;
    }
    return PROGRESS_MOVED;
}

static int start(struct stream *stream, struct transfer transfer)
{
    if (stream)
        return stream_submit(stream, &(struct task){.poll = poll_transfer,
                                                    .state = &transfer,
                                                    .state_bytes = sizeof(transfer),
                                                    .work_bytes = transfer.bytes});
    TRY(stream_follow_null());
    move(&transfer, 0, transfer.bytes);
    return 0;
}

int transfer_copy(struct stream *stream, void *to, const void *from, size_t bytes)
{
    return start(stream, (struct transfer){.to = to, .from = from, .bytes = bytes});
}

int transfer_fill(struct stream *stream, void *to, int value, size_t bytes)
{
    return start(stream, (struct transfer){.to = to, .bytes = bytes, .value = value});
}
