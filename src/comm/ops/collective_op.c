#include "comm/ops/collective_op.h"

#include <inttypes.h>
#include <stdlib.h>

#include "comm/dfx.h"

_Static_assert(sizeof(struct collective_op) <= TASK_STATE_BYTES, "a stream can hold one");

/* Some microseconds, for which a call on the null stream waits without leaving the engine. */
enum { SPINS_IN_ENGINE = 128 };

/* Besides an enum progress: the call has had no turn yet. */
enum { NOT_STARTED = PROGRESS_STUCK + 1 };

/* ---- Running ---- */

static __attribute__((cold)) int await_earlier_calls(struct collective_op *self, uint64_t ended)
{
    bool moved = ended != self->ended_ahead;

    self->ended_ahead = ended;
    return moved ? PROGRESS_MOVED : PROGRESS_STUCK;
}

/* Acquires the release in note_end, and with it the engine. */
INLINE uint64_t last_ended(const struct collective_queue *queue)
{
    return atomic_load_explicit(&queue->ended, memory_order_acquire);
}

INLINE void note_end(struct collective_queue *queue, uint64_t number, int code)
{
    if (!code)
        atomic_store_explicit(&queue->flight_recorder.finished, number, memory_order_relaxed);
    atomic_store_explicit(&queue->ended, number, memory_order_release);
}

INLINE int start(struct op *op)
{
    struct collective_op *self = (struct collective_op *)op;
    struct collective_queue *queue = self->queue;
    uint64_t ended = last_ended(queue);

    if (ended + 1 != self->number)
        return await_earlier_calls(self, ended);
    flight_recorder_begin(&queue->flight_recorder, self->number, &self->call);
    if (queue->timeline)
        op->recording = timeline_begin_call(queue->timeline, self->number, &self->call, self->name);
    return PROGRESS_DONE;
}

/* Each call's signature is made from that of the one before. So once two ranks have differed, no
 * later call of one accepts a message of the other. */
INLINE int begin_compiled(struct engine *engine, struct compiled_call *compiled, const void *input,
                          void *output, int spins)
{
    engine->spins = spins;
    return engine_begin(engine, compiled, engine->signature, input, output);
}

INLINE int begin(const struct collective_op *self)
{
    struct collective_queue *queue = self->queue;
    struct compiled_call *compiled = self->compiled;

    if (!compiled)
        TRY(call_cache_find(&queue->call_cache, self->call, self->block_layouts, &compiled));
    else if (!call_cache_knows(&queue->call_cache, compiled))
        TRY(call_cache_compile(&queue->call_cache, self->call, self->block_layouts, compiled));
    return begin_compiled(&queue->engine, compiled, self->input, self->output, 0);
}

INLINE int advance(struct op *op)
{
    struct collective_op *self = (struct collective_op *)op;

    if (!self->has_begun) {
        self->has_begun = true;
        TRY(begin(self));
    }
    return engine_advance(&self->queue->engine);
}

/* The calls ahead have deadlines once they run, but one may be queued where it never will. */
static int awaited(const struct op *op)
{
    const struct collective_queue *queue = ((const struct collective_op *)op)->queue;

    if (!op->has_started)
        return queue->flight_recorder.begun > queue->ended ? OP_AWAITS_ANOTHER : queue->rank;
    return queue->engine.awaited ? queue->engine.awaited->peer : queue->rank;
}

static void describe(const struct op *op, struct text *title)
{
    const struct collective_op *self = (const struct collective_op *)op;

    text_add(title, "%s #%" PRIu64, collective_traits[self->call.collective].title, self->number);
    if (op->is_running && !op->has_started && !control_failed(op->driver->control))
        text_add(title, ", whose earlier call #%" PRIu64 " is stuck in its stream",
                 self->ended_ahead + 1);
}

static void cancel(struct op *op)
{
    const struct collective_op *self = (const struct collective_op *)op;
    struct collective_queue *queue = self->queue;

    if (!op->has_started || queue->flight_recorder.finished + 1 != self->number)
        return;
    engine_give_up(&queue->engine);
    if (control_fault(op->driver->control)->code == LCAL_ERROR_TIMEOUT)
        dfx_log_calls(op->driver->control, queue->submitted, LOG_WARN);
}

INLINE void end(struct op *op, int code)
{
    const struct collective_op *self = (const struct collective_op *)op;

    if (op->has_started) {
        note_end(self->queue, self->number, code);
        doorbell_ring(
            &op->driver->transport->doorbells[TRAFFIC_COLLECTIVE]); /* for the next call */
    }
    if (self->owns_block_layouts)
        free((void *)self->block_layouts);
}

static struct stream_point obstacle(const struct op *op)
{
    const struct collective_op *self = (const struct collective_op *)op;

    return op->has_started ? (struct stream_point){0}
                           : op_driver_locate(op->driver, self->ended_ahead + 1);
}

static bool survives_exit(const struct op *op)
{
    const struct collective_op *self = (const struct collective_op *)op;

    return op_memory_survives_exit(op, self->input) && op_memory_survives_exit(op, self->output);
}

const struct op_type collective_op_type = {
    start, advance, awaited, describe, cancel, end, obstacle, survives_exit, TRAFFIC_COLLECTIVE};

int collective_op_poll(void *state, bool check_deadline)
{
    return op_progress(state, &collective_op_type, check_deadline);
}

/* ---- Submitting ---- */

INLINE uint64_t take_number(struct collective_queue *queue, struct op_entry *entry)
{
    uint64_t number = ++queue->submitted;

    atomic_store_explicit(&entry->number, number, memory_order_relaxed);
    return number;
}

void collective_op_take_number(void *state)
{
    struct collective_op *self = state;

    self->number = take_number(self->queue, self->op.entry);
}

/* The program may change its arrays once the call has returned. */
static int copy_block_layouts(struct collective_op *self)
{
    int size = self->queue->size;
    struct block_layout *copies =
        malloc(2 * sizeof(*copies) + BLOCK_LAYOUT_ARRAYS * sizeof(int64_t) * size);

    if (!copies)
        return error_no_memory("a call's counts");
    copies[INPUT] = self->block_layouts[INPUT];
    copies[OUTPUT] = self->block_layouts[OUTPUT];
    block_layouts_copy_arrays(copies, size, (int64_t *)(copies + 2));
    self->block_layouts = copies;
    self->owns_block_layouts = true;
    return 0;
}

static int enqueue(struct collective_op *self, struct stream *stream)
{
    if (self->block_layouts)
        TRY(copy_block_layouts(self));

    int code = op_open(&self->op, &collective_op_type, self->queue->driver, stream);
    if (!code)
        code = op_submit(&self->op, stream,
                         (struct task){.poll = collective_op_poll,
                                       .admit = collective_op_take_number,
                                       .state_bytes = sizeof(*self),
                                       .work_bytes = call_bytes(&self->call, self->queue->size)});
    if (code && self->owns_block_layouts)
        free((void *)self->block_layouts);
    return code;
}

int collective_op_drive(struct collective_queue *queue, struct call call, const void *input,
                        void *output, const struct block_layout *block_layouts,
                        struct stream *stream)
{
    struct collective_op self = {.queue = queue, call, input, output, block_layouts};
    char text[CALL_TEXT_BYTES];

    if (queue->logs_calls)
        log_line(LOG_TRACE, "rank %d: %s", queue->rank, call_describe(&self.call, text));
    if (stream)
        return enqueue(&self, stream);
    TRY(op_open(&self.op, &collective_op_type, queue->driver, NULL));
    collective_op_take_number(&self);
    return stream_run_here(collective_op_poll, &self);
}

/* Makes an operation of a call that collective_op_run could not end, and drives it. `status` is
 * that of its first turn, or NOT_STARTED. */
OUTLINE int leave_to_driver(struct collective_queue *queue, struct call call, const void *input,
                            void *output, struct op_entry *entry, int status)
{
    bool has_started = status != NOT_STARTED;
    struct collective_op self = {{&collective_op_type, queue->driver, entry,
                                  .timeout = queue->driver->call_timeout, .is_running = true,
                                  .has_started = has_started},
                                 queue,
                                 call,
                                 input,
                                 output,
                                 .number = entry->number,
                                 .has_begun = has_started};

    if (status < 0)
        status = op_conclude_turn(&self.op, status, false);
    return status < 0 ? status : stream_run_here(collective_op_poll, &self);
}

INLINE int take_first_turn(struct collective_queue *queue, uint64_t number, struct call call,
                           const void *input, void *output)
{
    struct compiled_call *compiled;

    if (last_ended(queue) + 1 != number || control_failed(queue->driver->control))
        return NOT_STARTED;
    flight_recorder_begin(&queue->flight_recorder, number, &call);
    TRY(call_cache_find(&queue->call_cache, call, NULL, &compiled));
    TRY(begin_compiled(&queue->engine, compiled, input, output, SPINS_IN_ENGINE));
    return engine_advance(&queue->engine);
}

int collective_op_run(struct collective_queue *queue, struct call call, const void *input,
                      void *output)
{
    struct op_entry *entry;

    TRY(op_take_entry(queue->driver, NULL, &entry));
    uint64_t number = take_number(queue, entry);
    int status = take_first_turn(queue, number, call, input, output);
    if (status != PROGRESS_DONE)
        return leave_to_driver(queue, call, input, output, entry, status);
    note_end(queue, number, 0);
    op_free_entry(entry);
    return 0;
}

int collective_op_share(struct collective_queue *queue, void *all, size_t bytes,
                        struct stream *stream)
{
    return collective_op_submit(queue,
                                call_make(ALLGATHER, (int64_t)bytes, HCCL_DATA_TYPE_UINT8, 0, 0),
                                (char *)all + queue->rank * bytes, all, NULL, stream);
}
