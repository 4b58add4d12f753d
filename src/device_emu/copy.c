#include "device_emu/copy.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/wait.h"

enum { BYTES_IN_A_TURN = MIB };

/* What is left to do. */
struct copy {
    char *to;
    const char *from; /* null for a fill */
    size_t bytes;
    int value;
};

static void move(const struct copy *copy, size_t offset, size_t bytes)
{
    if (!bytes)
        return;
    if (copy->from)
        memmove(copy->to + offset, copy->from + offset, bytes);
    else
        memset(copy->to + offset, copy->value, bytes);
}

static int poll_copy(void *state, bool check_deadline)
{
    struct copy *copy = state;
    size_t bytes = MIN(copy->bytes, BYTES_IN_A_TURN);
    /* Going forwards would overwrite what a later turn has to read. */
    bool backwards = (uintptr_t)copy->to - (uintptr_t)copy->from < copy->bytes;

    (void)check_deadline;
    copy->bytes -= bytes;
    move(copy, backwards ? copy->bytes : 0, bytes);
    if (!copy->bytes)
        return PROGRESS_DONE;
    if (!backwards) {
        copy->to += bytes;
        if (copy->from)
            copy->from += bytes;
    }
    return PROGRESS_MOVED;
}

static bool survives_exit(const void *state)
{
    const struct copy *copy = state;

    return memory_survives_exit(copy->to) && memory_survives_exit(copy->from);
}

static int start(struct stream *stream, struct copy copy)
{
    static const struct task_type type = {.survives_exit = survives_exit};

    if (stream)
        return stream_submit(stream, &(struct task){.poll = poll_copy,
                                                    .state = &copy,
                                                    .state_bytes = sizeof(copy),
                                                    .work_bytes = copy.bytes,
                                                    .type = &type});
    TRY(stream_follow_null());
    move(&copy, 0, copy.bytes);
    return 0;
}

int copy_bytes(struct stream *stream, void *to, const void *from, size_t bytes)
{
    return start(stream, (struct copy){.to = to, .from = from, .bytes = bytes});
}

int copy_fill(struct stream *stream, void *to, int value, size_t bytes)
{
    return start(stream, (struct copy){.to = to, .bytes = bytes, .value = value});
}
