#include "comm/ops/p2p_op.h"

#include <stdlib.h>
#include <string.h>

/* The requests of a group that share a communicator and a stream. */
struct p2p_op {
    struct op op;
    struct p2p *p2p;
    struct p2p_group group;
    struct p2p_call awaited;
    struct stream *stream;
    size_t bytes;
    struct p2p_op *next; /* of the same group */
};

/* ---- The operation ---- */

static struct trace_label label_of(const struct p2p_call *call)
{
    bool from_any = call->peer == ANY_PEER;

    return (struct trace_label){
        call->sends ? "Send to"
        : from_any  ? "Recv from any rank"
                    : "Recv from",
        from_any ? NO_PEER : call->peer,
        .figures = {{"tag", call->tag}, {"bytes", call->count * type_size(call->type)}}};
}

/* The labels wait for the end, when each receive knows its sender. */
static __attribute__((cold)) void label_recording(const struct p2p_op *self)
{
    for (int i = 0; i < self->group.count; i++) {
        struct trace_label label = label_of(&self->group.requests[i].call);

        if (self->group.count == 1)
            self->op.recording->call.label = label;
        else
            recording_mark(self->op.recording, &label);
    }
}

INLINE int start(struct op *op)
{
    int count = ((struct p2p_op *)op)->group.count;

    if (op->driver->timeline)
        op->recording =
            recording_begin(op->driver->timeline,
                            &(struct trace_label){"Group", NO_PEER, .figures = {{"calls", count}}});
    return PROGRESS_DONE;
}

INLINE int advance(struct op *op)
{
    struct p2p_op *self = (struct p2p_op *)op;
    int status = p2p_progress(self->p2p, &self->group, &self->awaited);

    /* What it waits for may be behind those. Until it is watched, a wait only spins anyway. */
    if (status == P2P_OTHERS_MOVED)
        return op->is_watched ? OP_BUSY : PROGRESS_STUCK;
    if (status == LCAL_ERROR_MISMATCH) /* the message has both sides, and wants no explaining */
        control_raise(op->driver->control, status, true);
    if (status == PROGRESS_DONE && op->recording)
        label_recording(self);
    return status;
}

static int awaited(const struct op *op)
{
    int peer = ((const struct p2p_op *)op)->awaited.peer;

    if (op->is_held)
        return op->driver->transport->rank;
    return peer == ANY_PEER ? WATCHDOG_ANY_PEER : peer;
}

static void describe(const struct op *op, struct text *title)
{
    const struct p2p_call *call = &((const struct p2p_op *)op)->awaited;

    text_add(title, "%s", label_of(call).title);
    if (call->peer != ANY_PEER)
        text_add(title, " rank %d", call->peer);
    text_add(title, ", tag %d", call->tag);
    if (op->is_held && !control_failed(op->driver->control))
        text_add(title, ", behind a send that is stuck in its stream");
}

static void cancel(struct op *op)
{
    struct p2p_op *self = (struct p2p_op *)op;

    p2p_stop(self->p2p);
    if (op->recording)
        label_recording(self);
}

static struct stream_point locate(const struct p2p_group *group)
{
    struct stream *stream = ITEM_OF(group, struct p2p_op, group)->stream;

    return stream ? stream_head(stream) : (struct stream_point){0};
}

static struct stream_point obstacle(const struct op *op)
{
    const struct p2p_op *self = (const struct p2p_op *)op;

    return p2p_find_obstacle(self->p2p, &self->group, locate);
}

static const struct op_type p2p_op_type = {start,  advance, awaited,  describe,
                                           cancel, NULL,    obstacle, .traffic = TRAFFIC_P2P};

static int poll_op(void *state, bool check_deadline)
{
    return op_progress(state, &p2p_op_type, check_deadline);
}

INLINE int open_op(struct p2p_op *self, const struct p2p_submission *first,
                   struct p2p_request *requests)
{
    self->p2p = first->p2p;
    self->group = (struct p2p_group){requests};
    self->awaited = first->call;
    self->stream = first->stream;
    self->bytes = 0;
    return op_open(&self->op, &p2p_op_type, first->driver, first->stream);
}

INLINE void add_request(struct p2p_op *self, struct p2p_submission *submission)
{
    submission->request = &self->group.requests[self->group.count++];
    submission->request->call = submission->call;
    submission->request->group = &self->group;
    self->bytes += submission->call.count * type_size(submission->call.type);
}

/* After a failure here the program's order of matching is lost, and the communicator with it. */
static void post(const struct p2p_submission *first, int count)
{
    int code = p2p_post(first->p2p, first->request, count);

    if (code)
        op_driver_raise(first->driver, code);
}

/* ---- A task: the operations of one stream, which proceed together ---- */

struct p2p_task {
    struct p2p_op *ops;
    int code;      /* of the first that failed, */
    char *failure; /* and its message, while others go on */
};

static int poll_task(void *state, bool check_deadline)
{
    struct p2p_task *task = state;
    bool moved = false;

    for (struct p2p_op **place = &task->ops, *op; (op = *place);) {
        int status = poll_op(op, check_deadline);

        moved |= status != PROGRESS_STUCK;
        if (status < 0 && !task->code) {
            task->code = status;
            task->failure = strdup(error_text());
        }
        if (status > PROGRESS_DONE) {
            place = &op->next;
        } else {
            *place = op->next;
            free(op);
        }
    }
    if (task->ops)
        return moved ? PROGRESS_MOVED : PROGRESS_STUCK;
    if (task->failure)
        error_format("%s", task->failure);
    free(task->failure);
    return task->code;
}

static void skip_task(void *state, const char *cause)
{
    for (struct p2p_op *op = ((struct p2p_task *)state)->ops; op; op = op->next)
        op_refuse(&op->op, cause);
    poll_task(state, false);
}

static bool task_survives_exit(const void *state)
{
    for (const struct p2p_op *op = ((const struct p2p_task *)state)->ops; op; op = op->next) {
        for (int i = 0; i < op->group.count; i++) {
            const struct p2p_call *call = &op->group.requests[i].call;

            if (!op_memory_survives_exit(&op->op, call->buffer) ||
                !op_memory_survives_exit(&op->op, call->sender))
                return false;
        }
    }
    return true;
}

static const struct task_type p2p_task_type = {skip_task, task_survives_exit};

/* `code` is the failure of an earlier task of the group, or 0. */
static int submit_task(struct p2p_task *task, int code)
{
    struct stream *stream = task->ops->stream;
    size_t bytes = 0;

    for (const struct p2p_op *op = task->ops; op; op = op->next)
        bytes += op->bytes;
    if (!code && !stream)
        return stream_run_here(poll_task, task);
    if (!code)
        code = stream_submit(
            stream, &(struct task){poll_task, NULL, task, sizeof(*task), bytes, &p2p_task_type});
    if (!code)
        return 0;
    for (const struct p2p_op *op = task->ops; op; op = op->next) {
        op->op.entry->stream = NULL; /* it fails here, to the caller */
        op_driver_raise(op->op.driver, code);
    }
    return poll_task(task, false);
}

/* ---- Submitting a group ---- */

static bool share_an_op(const struct p2p_submission *one, const struct p2p_submission *other)
{
    return one->p2p == other->p2p && one->stream == other->stream;
}

/* Takes in the submissions that go with the first. */
static struct p2p_op *make_op(struct p2p_submission *first, struct p2p_submission *end)
{
    size_t count = 0;

    for (const struct p2p_submission *other = first; other < end; other++)
        count += share_an_op(first, other);

    struct p2p_op *op = malloc(sizeof(*op) + count * sizeof(struct p2p_request));
    if (!op || open_op(op, first, (struct p2p_request *)(op + 1)) != 0) {
        free(op);
        return NULL;
    }
    for (struct p2p_submission *other = first; other < end; other++)
        if (share_an_op(first, other))
            add_request(op, other);
    return op;
}

/* Lists them by stream, with the null stream last, since it waits. */
static int make_ops(struct p2p_submission *submissions, int count, struct p2p_op **ops)
{
    for (int i = 0; i < count; i++)
        submissions[i].request = NULL;
    for (int i = 0; i < count; i++) {
        if (submissions[i].request)
            continue;

        struct p2p_op *op = make_op(&submissions[i], submissions + count);
        struct p2p_op **place = ops;
        if (!op)
            return error_no_memory("sends and receives");
        while (*place && (*place)->stream && (*place)->stream != op->stream)
            place = &(*place)->next;
        op->next = *place;
        *place = op;
    }
    return 0;
}

static struct p2p_task take_task(struct p2p_op **ops)
{
    struct p2p_task task = {*ops};
    struct p2p_op *last = *ops;

    while (last->next && last->next->stream == last->stream)
        last = last->next;
    *ops = last->next;
    last->next = NULL;
    return task;
}

OUTLINE int submit_group(struct p2p_submission *submissions, int count)
{
    struct p2p_op *ops = NULL;
    int code = make_ops(submissions, count, &ops);

    for (struct p2p_op *next; code && ops; ops = next) {
        next = ops->next;
        op_close(&ops->op);
        free(ops);
    }

    /* In the order of submission, whatever their streams. */
    for (int first = 0, end = 0; !code && first < count; first = end) {
        while (end < count && share_an_op(&submissions[first], &submissions[end]))
            end++;
        post(&submissions[first], end - first);
    }
    while (ops) {
        struct p2p_task task = take_task(&ops);

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the task's last poll frees its message */
        code = submit_task(&task, code);
    }
    return code;
}

/* The usual case, a few calls on one communicator's null stream, allocates nothing. */
int p2p_op_submit(struct p2p_submission *submissions, int count)
{
    struct p2p_request requests[FEW_SUBMISSIONS];
    struct p2p_op op;
    bool is_usual = count > 0 && count <= FEW_SUBMISSIONS && !submissions->stream;

    for (int i = 1; is_usual && i < count; i++)
        is_usual = share_an_op(submissions, &submissions[i]);
    if (!is_usual)
        return submit_group(submissions, count);
    TRY(open_op(&op, submissions, requests));
    for (int i = 0; i < count; i++)
        add_request(&op, &submissions[i]);
    post(submissions, count);
    return stream_run_here(poll_op, &op);
}
