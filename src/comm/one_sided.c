#include "comm/one_sided.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "collectives/fold/fold.h"

#define TURN_BYTES (4 * MIB)      /* what a stream copies before others get a turn */
#define STREAMED_BYTES TURN_BYTES /* from here on a copy would only flush the caches */
#define ASK_INTERVAL (100 * MILLISECOND)

enum { TITLE_BYTES = 48 };

struct operation {
    struct comm *comm;
    struct watch *watch;         /* made on the slow path, as a stream has no room for one */
    struct recording *recording; /* on the timeline, or null */
    int departed;                /* a wait has seen this many of the following ranks leave */
    bool begun;                  /* an access counts in comm->accesses */
    union {
        struct access access;
        struct signal_wait wait;
    };
};

_Static_assert(sizeof(struct operation) <= TASK_STATE_BYTES, "a stream can hold an operation");

/* Tells every rank, so that no later signal or barrier can vouch for data that never came. */
static __attribute__((cold)) void raise_own_failure(struct comm *comm, int code)
{
    char who[MEMBER_TEXT_BYTES];

    error_format("%s failed: %s",
                 member_describe(&comm->roster->members[comm->rank], comm->rank, who),
                 error_text());
    control_raise(&comm->control, code, false);
}

static bool is_time_to_look(struct operation *operation)
{
    struct comm *comm = operation->comm;

    if (!operation->watch)
        operation->watch = calloc(1, sizeof(struct watch));
    if (operation->watch)
        return watch_is_due(operation->watch, comm->settings.options.timeout);
    raise_own_failure(comm, error_no_memory("a wait"));
    return false;
}

/* The last store lets the communicator be destroyed. */
static inline int end(struct operation *operation, int code)
{
    if (operation->watch) {
        watch_note_progress(operation->watch, &operation->comm->control);
        free(operation->watch);
    }
    if (operation->recording)
        recording_end(operation->recording, code);
    if (operation->begun)
        operation->comm->accesses--;
    operation->comm->side_calls--;
    return code;
}

static inline int submit(struct operation *operation, task_poll *poll, size_t bytes,
                         struct stream *stream)
{
    operation->comm->side_calls++;
    if (!stream)
        return stream_run_here(poll, operation);
    int code = stream_submit(stream, &(struct task){.poll = poll,
                                                    .state = operation,
                                                    .state_bytes = sizeof(*operation),
                                                    .work_bytes = bytes});
    return code ? end(operation, code) : 0;
}

/* ---- Puts and gets ---- */

void one_sided_copy(char *to, const char *from, size_t bytes)
{
    fold_copy(to, from, bytes, bytes >= STREAMED_BYTES);
}

static int advance_mapped(struct access *access, char *window)
{
    struct access piece = *access;

    if (access->bytes <= TURN_BYTES) {
        one_sided_run_mapped(access, window);
        return PROGRESS_DONE;
    }
    piece.bytes = TURN_BYTES;
    piece.signals = false;
    one_sided_run_mapped(&piece, window);
    access_pass(access, TURN_BYTES);
    return PROGRESS_MOVED;
}

static const char *title_of(const struct access *access, char title[TITLE_BYTES])
{
    snprintf(title, TITLE_BYTES, "%s %s rank %d", one_sided_title(access),
             access->reads ? "from" : "to", access->peer);
    return title;
}

static __attribute__((cold)) void trace_access(struct operation *operation)
{
    const struct access *access = &operation->access;
    const char *title = access->reads ? "Get from" : access->signals ? "PutSignal to" : "Put to";

    operation->recording = recording_begin(
        operation->comm->timeline,
        &(struct trace_label){title, access->peer,
                              .figures = {{"offset", access->offset}, {"bytes", access->bytes}}});
}

static void investigate_access(struct operation *operation)
{
    struct comm *comm = operation->comm;
    char title[TITLE_BYTES];

    watch_look(operation->watch, &(struct watched){.control = &comm->control,
                                                   .transport = &comm->transport,
                                                   .timeout = comm->settings.options.timeout,
                                                   .peer = operation->access.peer,
                                                   .title = title_of(&operation->access, title)});
}

static int take_access_turn(void *state, bool review)
{
    struct operation *operation = state;
    struct access *access = &operation->access;
    struct comm *comm = operation->comm;
    char *window = transport_window(&comm->transport, access->peer);
    char title[TITLE_BYTES];

    /* Before looking for a fault: either comm_abort sees this access, or it sees the abort. */
    if (!operation->begun) {
        operation->begun = true;
        comm->accesses++;
        if (comm->timeline)
            trace_access(operation);
    }
    if (control_failed(&comm->control)) {
        if (access->piece) /* the provider must let go of the program's buffer */
            transport_give_up(&comm->transport);
        return end(operation, comm_failure_of(comm, title_of(access, title)));
    }
    bool busy = !window && transport_progress(&comm->transport);
    int status =
        window ? advance_mapped(access, window) : fabric_access(comm->transport.fabric, access);
    if (status == PROGRESS_DONE)
        return end(operation, status);
    if (status < 0) {
        raise_own_failure(comm, status);
        return PROGRESS_MOVED; /* the next turn finds the fault */
    }
    if (status == PROGRESS_MOVED && operation->watch && !operation->watch->explain_until)
        watch_note_progress(operation->watch, &comm->control);
    if (status == PROGRESS_STUCK && (review || busy) && is_time_to_look(operation))
        investigate_access(operation);
    return busy ? PROGRESS_MOVED : status;
}

int one_sided_access(struct comm *comm, const struct access *access, struct stream *stream)
{
    struct operation operation = {comm, .access = *access};

    return submit(&operation, take_access_turn, access->bytes, stream);
}

/* ---- Waits ---- */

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

static bool has_been_deserted(struct operation *operation)
{
    struct comm *comm = operation->comm;
    struct report peer;

    for (; operation->departed < comm->size - 1; operation->departed++) {
        control_inquire(&comm->control, (comm->rank + 1 + operation->departed) % comm->size,
                        ASK_INTERVAL, &peer);
        if (peer.presence == PEER_PRESENT)
            return false;
    }
    return comm->size > 1;
}

/* Any rank may be the one to signal, so there is nobody to blame until all have left. */
static __attribute__((cold)) void investigate_wait(struct operation *operation)
{
    static const char *const symbols[] = {
        [LCAL_CMP_EQ] = "==", [LCAL_CMP_NE] = "!=", [LCAL_CMP_GT] = ">",
        [LCAL_CMP_GE] = ">=", [LCAL_CMP_LT] = "<",  [LCAL_CMP_LE] = "<=",
    };
    const struct signal_wait *wait = &operation->wait;
    struct comm *comm = operation->comm;
    int64_t timeout = comm->settings.options.timeout;
    int64_t stalled = clock_now() - operation->watch->stalled_since;
    bool deserted = has_been_deserted(operation);
    int broken = stalled >= TIME_FOR_DEATH_NOTICE ? transport_failure(&comm->transport) : 0;

    if ((stalled < timeout && !deserted && !broken) || signal_wait_is_over(wait))
        return;
    if (broken && !deserted) {
        raise_own_failure(comm, broken);
        return;
    }
    error_format("WaitSignal: rank %d's signal at offset %td is %" PRIu64 ", not %s %" PRIu64,
                 comm->rank, (const char *)wait->signal - comm->window, *wait->signal,
                 symbols[wait->compare], wait->value);
    if (deserted)
        error_format("%s, and rank %d%s exited or destroyed its communicator; see its output",
                     error_text(), (comm->rank + 1) % comm->size,
                     comm->size > 2 ? ", like every other," : "");
    else
        error_format("%s, after %g s; look at the rank that should signal, or raise LCCL_TIMEOUT",
                     error_text(), clock_seconds(timeout));
    control_raise(&comm->control, deserted ? LCAL_ERROR_PEER_LOST : LCAL_ERROR_TIMEOUT, true);
}

static __attribute__((cold)) void trace_wait(struct operation *operation)
{
    const struct signal_wait *wait = &operation->wait;
    size_t offset = (const char *)wait->signal - operation->comm->window;

    operation->recording = recording_begin(
        operation->comm->timeline,
        &(struct trace_label){"WaitSignal", NO_PEER,
                              .figures = {{"offset", offset}, {"value", wait->value}}});
}

static inline int take_wait_turn(void *state, bool review)
{
    struct operation *operation = state;
    struct comm *comm = operation->comm;

    if (comm->timeline && !operation->recording)
        trace_wait(operation);
    bool busy = transport_progress(&comm->transport);

    if (control_failed(&comm->control))
        return end(operation, comm_failure_of(comm, "WaitSignal"));
    if (signal_wait_is_over(&operation->wait))
        return end(operation, PROGRESS_DONE);
    if ((review || busy) && is_time_to_look(operation))
        investigate_wait(operation);
    return busy ? PROGRESS_MOVED : PROGRESS_STUCK;
}

int one_sided_wait(struct comm *comm, const struct signal_wait *wait, struct stream *stream)
{
    struct operation operation;

    operation.comm = comm;
    operation.watch = NULL;
    operation.recording = NULL;
    operation.departed = 0;
    operation.begun = false;
    operation.wait = *wait;
    return submit(&operation, take_wait_turn, 0, stream);
}
