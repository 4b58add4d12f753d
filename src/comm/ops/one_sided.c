#include "comm/ops/one_sided.h"

#include <inttypes.h>

#include "collectives/fold/fold.h"

#define CHUNK_BYTES (4 * MIB)      /* what a stream copies before others may progress */
#define STREAMED_BYTES CHUNK_BYTES /* from here on a copy would only flush the caches */

/* ---- Puts and gets ---- */

struct access_op {
    struct op op;
    struct access access;
};

_Static_assert(sizeof(struct access_op) <= TASK_STATE_BYTES, "a stream can hold one");

void one_sided_copy(char *to, const char *from, size_t bytes)
{
    fold_copy(to, from, bytes, bytes >= STREAMED_BYTES);
}

static int advance_mapped(const struct transport *transport, struct access *access, char *window)
{
    struct access piece = *access;

    if (access->bytes <= CHUNK_BYTES) {
        one_sided_run_mapped(transport, access, window);
        return PROGRESS_DONE;
    }
    piece.bytes = CHUNK_BYTES;
    piece.signals = false;
    one_sided_run_mapped(transport, &piece, window);
    access_pass(access, CHUNK_BYTES);
    return PROGRESS_MOVED;
}

static const char *title_of(const struct access *access)
{
    return access->reads ? "Get from" : access->signals ? "PutSignal to" : "Put to";
}

static int start_access(struct op *op)
{
    const struct access *access = &((struct access_op *)op)->access;

    if (op->driver->timeline)
        op->recording = recording_begin(
            op->driver->timeline, &(struct trace_label){title_of(access), access->peer,
                                                        .figures = {{"offset", access->offset},
                                                                    {"bytes", access->bytes}}});
    return PROGRESS_DONE;
}

static int advance_access(struct op *op)
{
    struct access *access = &((struct access_op *)op)->access;
    struct transport *transport = op->driver->transport;
    char *window = transport_window(transport, access->peer);

    if (window)
        return advance_mapped(transport, access, window);

    bool busy = transport_progress(transport);
    int status = fabric_access(transport->fabric, access);
    return busy && status == PROGRESS_STUCK ? OP_BUSY : status;
}

static int target_of(const struct op *op)
{
    return ((const struct access_op *)op)->access.peer;
}

static void describe_access(const struct op *op, struct text *title)
{
    text_add(title, "%s rank %d", title_of(&((const struct access_op *)op)->access), target_of(op));
}

static void cancel_access(struct op *op)
{
    const struct access *access = &((struct access_op *)op)->access;

    if (access->piece || access->is_copying) /* the fabric must let go of the buffer */
        transport_give_up(op->driver->transport);
}

static bool access_survives_exit(const struct op *op)
{
    return op_memory_survives_exit(op, ((const struct access_op *)op)->access.local);
}

static const struct op_type access_type = {start_access,  advance_access,
                                           target_of,     describe_access,
                                           cancel_access, .survives_exit = access_survives_exit,
                                           TRAFFIC_P2P};

int one_sided_access(struct op_driver *driver, const struct access *access, struct stream *stream)
{
    struct access_op self = {.access = *access};

    TRY(op_open(&self.op, &access_type, driver, stream));
    return op_submit(
        &self.op, stream,
        (struct task){.poll = op_poll, .state_bytes = sizeof(self), .work_bytes = access->bytes});
}

/* ---- Waits ---- */

/* The most, for a signal that a program sets through peerMems, which rings no doorbell. */
#define PLAIN_STORE_DELAY (4 * MILLISECOND)

struct wait_op {
    struct op op;
    struct signal_wait wait;
};

static inline bool signal_wait_is_over(const struct signal_wait *wait)
{
    enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };
    static const uint8_t accepted[] = {
        [LCAL_CMP_EQ] = EQUAL,         [LCAL_CMP_NE] = BELOW | ABOVE, [LCAL_CMP_GT] = ABOVE,
        [LCAL_CMP_GE] = ABOVE | EQUAL, [LCAL_CMP_LT] = BELOW,         [LCAL_CMP_LE] = BELOW | EQUAL,
    };
    /* Acquires the release in signal_update. */
    uint64_t seen = atomic_load_explicit(wait->signal, memory_order_acquire);

    return accepted[wait->compare] & (seen < wait->value    ? BELOW
                                      : seen == wait->value ? EQUAL
                                                            : ABOVE);
}

INLINE int start_wait(struct op *op)
{
    const struct signal_wait *wait = &((struct wait_op *)op)->wait;

    if (op->driver->timeline)
        op->recording = recording_begin(
            op->driver->timeline,
            &(struct trace_label){"WaitSignal", NO_PEER,
                                  .figures = {{"offset", wait->offset}, {"value", wait->value}}});
    return PROGRESS_DONE;
}

INLINE int advance_wait(struct op *op)
{
    bool busy = transport_progress(op->driver->transport);

    if (signal_wait_is_over(&((struct wait_op *)op)->wait))
        return PROGRESS_DONE;
    return busy ? OP_BUSY : PROGRESS_STUCK;
}

static int any_peer(const struct op *op)
{
    (void)op;
    return WATCHDOG_ANY_PEER;
}

static void describe_wait(const struct op *op, struct text *title)
{
    static const char *const symbols[] = {
        [LCAL_CMP_EQ] = "==", [LCAL_CMP_NE] = "!=", [LCAL_CMP_GT] = ">",
        [LCAL_CMP_GE] = ">=", [LCAL_CMP_LT] = "<",  [LCAL_CMP_LE] = "<=",
    };
    const struct signal_wait *wait = &((const struct wait_op *)op)->wait;

    text_add(title, "WaitSignal");
    if (!signal_wait_is_over(wait))
        text_add(title, " (the signal at offset %zu is %" PRIu64 ", not %s %" PRIu64 ")",
                 wait->offset, *wait->signal, symbols[wait->compare], wait->value);
}

static const struct op_type wait_type = {start_wait, advance_wait, any_peer, describe_wait,
                                         .traffic = TRAFFIC_P2P};

static inline int poll_wait(void *state, bool check_deadline)
{
    if (check_deadline)
        waiter_look_within(PLAIN_STORE_DELAY);
    return op_progress(state, &wait_type, check_deadline);
}

int one_sided_wait(struct op_driver *driver, const struct signal_wait *wait, struct stream *stream)
{
    struct wait_op self = {.wait = *wait};

    TRY(op_open(&self.op, &wait_type, driver, stream));
    return op_submit(&self.op, stream,
                     (struct task){.poll = poll_wait, .state_bytes = sizeof(self)});
}
