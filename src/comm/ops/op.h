/* This is the one driver of a communicator's operations: collectives, sends and receives, puts,
 * gets and waits. An operation says only how it advances, whom it waits for and how it is
 * described. The driver checks for a failure, records the timeline, notices a stall, has the blame
 * assigned, and keeps the list of what is in flight, by which abort and destroy know what to wait
 * for.
 *
 * An operation advances in turns. A turn is one call that does a bounded piece of its work, and
 * returns rather than block.
 *
 *     op_open          first turn             last turn
 *     ---------> QUEUED ---------> RUNNING -------------> FREE
 */
#ifndef COMM_OPS_OP_H
#define COMM_OPS_OP_H

#include "base/inline.h"
#include "base/options.h"
#include "base/text.h"
#include "control/watchdog.h"
#include "device_emu/stream.h"
#include "trace/timeline.h"

enum op_stage { OP_FREE, OP_QUEUED, OP_RUNNING };

/* An entry of the list of operations in flight. Entries are used again, and last as long as the
 * driver, so any thread may walk the list. */
struct op_entry {
    _Atomic enum op_stage stage;
    struct stream *_Atomic stream; /* null if a thread runs the operation by itself */
    _Atomic uint64_t number;       /* of a collective; 0 for the others */
    struct op_entry *_Atomic next;
    struct watchdog *watchdog; /* made at the entry's first long wait */
};

struct op_driver {
    struct control *control;
    struct transport *transport;
    struct timeline *timeline; /* null unless LCCL_TRACE_FILE is set */
    const struct options *options;
    struct flight_recorder *flight_recorder;
    _Atomic int64_t call_timeout; /* for the operations that are opened now; 0 is the options' */
    atomic_bool has_reported;     /* the program has been told of the communicator's failure */
    atomic_bool has_lost_work;    /* an operation has failed on a stream, which tells it later */
    struct lost_work *_Atomic lost_work; /* the first such on each stream */

    void (*wait_callback)(void *context); /* the program's, or null */
    void *wait_context;

    struct op_entry *_Atomic latest; /* the entry that was taken last; they form a ring */
    struct op_entry first;
    pthread_mutex_t growing;
};

/* Heads the state of every operation. All of that may be moved until its first turn. */
struct op {
    const struct op_type *type;
    struct op_driver *driver;
    struct op_entry *entry;
    struct recording *recording; /* on the timeline, or null */
    int64_t timeout;             /* 0 if it follows the communicator's */
    bool is_running;
    bool has_started;
    bool is_watched;
    bool is_held; /* by an earlier one in a stream, when the watchdog last looked */
};

/* Besides a rank and WATCHDOG_ANY_PEER: the wait is for an operation that has a deadline of its
 * own.
 */
enum { OP_AWAITS_ANOTHER = -2 };

/* Besides an enum progress: it is stuck, but this is no time to sleep, as other messages move. */
enum { OP_BUSY = PROGRESS_STUCK + 1 };

struct op_type {
    /* Gets its turns until it returns PROGRESS_DONE, also after a failure. Sets `recording`, if
     * there is a timeline. May be null. */
    int (*start)(struct op *op);

    /* A turn: returns an enum progress or an error code, which fails the communicator. */
    int (*advance)(struct op *op);

    /* The rank that the last turn waited for, or that it failed on. May be null for one that
     * never waits, and raises its own errors. */
    int (*awaited)(const struct op *op);

    /* Adds the title that its errors start with, such as "AllReduce #12". */
    void (*describe)(const struct op *op, struct text *title);

    /* After a failure: takes back the program's buffers. May be null. */
    void (*cancel)(struct op *op);

    /* The last call. May be null. */
    void (*end)(struct op *op, int code);

    /* If it waits for an operation that is queued: the head of that one's stream. May be null. */
    struct stream_point (*obstacle)(const struct op *op);

    /* Whether all its buffers do; see op_memory_survives_exit. Null if it has none. */
    bool (*survives_exit)(const struct op *op);

    enum traffic traffic; /* whose doorbell announces what it waits for */
};

/* `driver` has its first five fields filled in, and is zeroed otherwise. */
void op_driver_open(struct op_driver *driver);
void op_driver_close(struct op_driver *driver); /* also takes a zeroed one */

/* An entry in that stage or a later one, or null. */
struct op_entry *op_driver_find(struct op_driver *driver, enum op_stage least);

/* Whether any operation is on a stream. */
bool op_driver_has_queued_work(struct op_driver *driver);

/* Whether the caller is a host function, and the work behind it includes an operation. */
bool op_driver_waits_for_caller(struct op_driver *driver);

/* The obstacle of an operation that waits for the collective with this number. */
struct stream_point op_driver_locate(struct op_driver *driver, uint64_t number);

/* The communicator's failure, with its message set, or 0. The program is to be told of it. */
int op_driver_report(struct op_driver *driver, const char *title);

/* Whether the program has been told of it, by the above or by a stream. */
bool op_driver_has_told(const struct op_driver *driver);

/* Whether the failure has cost an operation on a stream, or is about to. */
bool op_driver_has_lost_work(struct op_driver *driver);

/* Fails the communicator with the thread's error, as something that befell this rank. */
void op_driver_raise(struct op_driver *driver, int code);

/* Waits for the operations in flight; after a failure, only for those that are running. */
void op_driver_await(struct op_driver *driver);

/* Fails the communicator on every rank, and returns once no call uses the program's buffers. The
 * message is this rank's name followed by `reason`. */
void op_driver_abort(struct op_driver *driver, const char *reason);

struct op_entry *op_take_another_entry(struct op_driver *driver, enum op_stage stage);

/* Lists an operation that is to be queued on the stream, or else run by this thread at once. Taking
 * the entry is sequentially consistent: either an abort sees it, or the operation sees the abort.
 */
INLINE int op_take_entry(struct op_driver *driver, struct stream *stream, struct op_entry **taken)
{
    enum op_stage stage = stream ? OP_QUEUED : OP_RUNNING;
    enum op_stage unused = OP_FREE;
    struct op_entry *entry = driver->latest;

    if (!atomic_compare_exchange_strong(&entry->stage, &unused, stage) &&
        !(entry = op_take_another_entry(driver, stage)))
        return error_no_memory("a call");
    atomic_store_explicit(&entry->stream, stream, memory_order_relaxed);
    atomic_store_explicit(&entry->number, 0, memory_order_relaxed);
    *taken = entry;
    return 0;
}

/* From here on the communicator may be destroyed. */
INLINE void op_free_entry(struct op_entry *entry)
{
    /* Released to the loads in op_driver_find, and to the entry's next taker. */
    atomic_store_explicit(&entry->stage, OP_FREE, memory_order_release);
}

/* Fills in the operation, and takes an entry for it. */
INLINE int op_open(struct op *op, const struct op_type *type, struct op_driver *driver,
                   struct stream *stream)
{
    *op = (struct op){type, driver, .is_running = !stream,
                      .timeout = atomic_load_explicit(&driver->call_timeout, memory_order_relaxed)};
    return op_take_entry(driver, stream, &op->entry);
}

/* For one that got no turn. */
static inline void op_close(const struct op *op)
{
    op_free_entry(op->entry);
}

/* The rest of a turn that is anything but a plain step or success. */
int op_conclude_turn(struct op *op, int status, bool check_deadline);

/* A task's poll. `type` is the operation's: as a constant, it lets the compiler inline the calls.
 */
INLINE int op_progress(struct op *op, const struct op_type *type, bool check_deadline)
{
    int status = PROGRESS_DONE;

    /* Before looking for a failure: either an abort sees this store, or this sees the abort. */
    if (!op->is_running) {
        op->is_running = true;
        op->entry->stage = OP_RUNNING;
    }
    if (check_deadline)
        waiter_listen(&op->driver->transport->doorbells[type->traffic]);
    if (!op->has_started) {
        status = type->start ? type->start(op) : PROGRESS_DONE;
        op->has_started = status == PROGRESS_DONE;
    }
    if (control_failed(op->driver->control) ||
        (op->is_watched && op->entry->watchdog->explain_until))
        return op_conclude_turn(op, PROGRESS_STUCK, check_deadline);
    if (op->has_started)
        status = type->advance(op);
    if (check_deadline || op->is_watched || op->recording || (unsigned)status > PROGRESS_STUCK)
        return op_conclude_turn(op, status, check_deadline);
    if (status == PROGRESS_DONE) {
        if (type->end)
            type->end(op, 0);
        op_close(op);
    }
    return status;
}

/* The same for any operation. */
int op_poll(void *op, bool check_deadline);

/* Fails the communicator of an operation that is skipped; its next turn then ends it. */
void op_refuse(struct op *op, const char *cause);

/* memory_survives_exit, or in this rank's window. */
bool op_memory_survives_exit(const struct op *op, const void *pointer);

/* For a task whose state the operation heads; and the type of one that op_poll can end. */
bool op_survives_exit(const void *state);
extern const struct task_type op_task_type;

/* Queues an open operation as the task, whose state it heads; or, without a stream, runs it. */
INLINE int op_submit(struct op *op, struct stream *stream, struct task task)
{
    if (!stream)
        return stream_run_here(task.poll, op);
    task.state = op;
    task.type = &op_task_type;

    int code = stream_submit(stream, &task);
    if (code)
        op_close(op);
    return code;
}

#endif
