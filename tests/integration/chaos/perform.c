#include "integration/chaos/perform.h"

#include <stdlib.h>
#include <unistd.h>

#include "integration/chaos/element.h"

static const struct step *step_of(const struct task *task)
{
    return &task->process->run->program->steps[task->index];
}

void perform_compare(const uint8_t *found, const uint8_t *expected, size_t bytes, const char *what)
{
    size_t first = 0;
    size_t last = bytes - 1;

    if (memcmp(found, expected, bytes) == 0)
        return;
    while (found[first] == expected[first])
        first++;
    while (found[last] == expected[last])
        last--;
    check_fail(__FILE__, __LINE__, "%s: bytes %zu to %zu of %zu; the first is 0x%02x, not 0x%02x",
               what, first, last, bytes, found[first], expected[first]);
}

/* ---- Host functions. That one runs is a report that all before it has succeeded. ---- */

static void fill(void *argument)
{
    const struct task *task = argument;

    element_fill(step_of(task), task->buffer);
}

static void verify(void *argument)
{
    const struct task *task = argument;
    const struct run *run = task->process->run;
    char what[64];

    snprintf(what, sizeof(what), "step %d found wrong data", task->index);
    perform_compare(task->buffer, run->model->expected[task->index], step_of(task)->operation.count,
                    what);
    run->outcomes[task->process->rank].verified++;
}

static void hold_up(void *argument)
{
    usleep(step_of(argument)->microseconds);
}

static void verify_sender(void *argument)
{
    const struct task *task = argument;

    CHECK_THAT(task->sender == step_of(task)->parts[task->process->rank].from,
               "step %d names %d as its sender", task->index, task->sender);
}

static void refute_success(void *argument)
{
    const struct task *task = argument;

    check_fail(__FILE__, __LINE__, "step %d succeeded in spite of the mismatch", task->index);
}

/* ---- Memory ---- */

void perform_free(struct process *process, int buffer)
{
    uint8_t *memory = process->buffers[buffer];

    if (process->memory[buffer] == MEMORY_DEVICE)
        CHECK_OK(aclrtFree(memory));
    else if (process->memory[buffer] == MEMORY_PINNED)
        CHECK_OK(aclrtFreeHost(memory));
    else
        free(memory);
}

static void reallocate(struct process *process, int buffer, enum memory_kind kind)
{
    size_t bytes = process->run->program->buffer_bytes;
    void *memory = NULL;

    perform_free(process, buffer);
    if (kind == MEMORY_DEVICE)
        CHECK_OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    else if (kind == MEMORY_PINNED)
        CHECK_OK(aclrtMallocHost(&memory, bytes));
    else
        memory = malloc(bytes);
    CHECK(memory);
    process->buffers[buffer] = memory;
    process->memory[buffer] = kind;
}

/* ---- Communication ---- */

/* One rank's arguments. */
struct invocation {
    const struct operation *operation;
    void *input, *output;
    int member;
    LcalCommPtr comm;
    aclrtStream stream;
};

static int call_uneven(const struct invocation *call)
{
    const struct operation *operation = call->operation;
    int64_t sent[MAX_RANKS];
    int64_t received[MAX_RANKS];
    int64_t places[MAX_RANKS];

    for (int peer = 0; peer < MAX_RANKS; peer++) {
        sent[peer] = operation_count(operation, call->member, peer);
        received[peer] = operation_count(operation, peer, call->member);
        places[peer] = peer * operation->count;
    }
    if (operation->kind == STEP_ALLGATHER)
        return LcclAllGatherV(call->input, sent[0], call->output, received, places, operation->type,
                              call->comm, call->stream);
    if (operation->kind == STEP_REDUCE_SCATTER)
        return LcclReduceScatterV(call->input, sent, places, call->output, received[0],
                                  operation->type, operation->op, call->comm, call->stream);
    return LcclAlltoAllV(call->input, sent, places, call->output, received, places, operation->type,
                         call->comm, call->stream);
}

static int call_even(const struct invocation *call)
{
    void *input = call->input;
    void *output = call->output;
    int64_t count = call->operation->count;
    HcclDataType type = call->operation->type;
    HcclReduceOp op = call->operation->op;
    int root = call->operation->root;

    switch (call->operation->kind) {
    case STEP_ALLREDUCE:
        return LcclAllReduce(input, output, count, type, op, call->comm, call->stream);
    case STEP_REDUCE:
        return LcclReduce(input, output, count, type, op, root, call->comm, call->stream);
    case STEP_REDUCE_SCATTER:
        return LcclReduceScatter(input, output, count, type, op, call->comm, call->stream);
    case STEP_BROADCAST:
        return LcclBroadcast(output, count, type, root, call->comm, call->stream);
    case STEP_ALLGATHER:
        return LcclAllGather(input, output, count, type, call->comm, call->stream);
    case STEP_GATHER:
        return LcclGather(input, output, count, type, root, call->comm, call->stream);
    case STEP_SCATTER:
        return LcclScatter(input, output, count, type, root, call->comm, call->stream);
    case STEP_ALLTOALL:
        return LcclAlltoAll(input, output, count, type, call->comm, call->stream);
    default:
        return LcclBarrier(call->comm, call->stream);
    }
}

static int send_and_receive(const struct invocation *call, struct task *task)
{
    const struct step *step = step_of(task);
    const struct part *part = &step->parts[task->process->rank];
    int64_t count = call->operation->count;
    HcclDataType type = call->operation->type;
    int code = 0;

    if (part->grouped)
        CHECK_OK(LcclGroupStart());
    if (part->to != NONE)
        code = LcclSend(call->input, count, type, part->to, step->tag, call->comm, call->stream);
    if (part->from != NONE && !code)
        code = LcclRecvFrom(call->output, count, type, part->any_peer ? LCCL_ANY_PEER : part->from,
                            step->tag, &task->sender, call->comm, call->stream);
    if (part->grouped) {
        int ending = LcclGroupEnd();

        code = code ? code : ending;
    }
    if (code || part->from == NONE || !part->any_peer)
        return code;
    return aclrtLaunchHostFunc(call->stream, verify_sender, task);
}

static int communicate(struct process *process, struct task *task)
{
    const struct run *run = process->run;
    const struct step *step = step_of(task);
    const struct part *part = &step->parts[process->rank];
    const struct operation *operation = program_operation(run->program, task->index, process->rank);
    int member = group_find(&run->program->groups[step->comm], process->rank);
    struct invocation call = {
        .operation = operation,
        .input = process->buffers[part->source] + operation_input(operation, part, member),
        .output = process->buffers[part->target] + operation_output(operation, part, member),
        .member = member,
        .comm = process->comms[step->comm],
        .stream = process->streams[part->stream]};

    if (operation->kind == STEP_SEND_RECV)
        return send_and_receive(&call, task);

    int code = operation->uneven ? call_uneven(&call) : call_even(&call);
    if (code || !(run->model->doomed[task->index] >> process->rank & 1))
        return code;
    return aclrtLaunchHostFunc(call.stream, refute_success, task);
}

static int split(struct process *process, const struct step *step)
{
    const struct part *part = &step->parts[process->rank];
    LcalCommPtr child;
    int code = LcalCommSplit(process->comms[step->comm], part->child, part->key, &child);

    CHECK(!child == (code || part->child == NONE));
    if (child)
        process->comms[part->child] = child;
    return code;
}

static int destroy(struct process *process, int comm)
{
    int code = LcclCommDestroy(process->comms[comm]);

    process->comms[comm] = NULL;
    return code;
}

static int use_event(struct process *process, const struct step *step, aclrtStream stream)
{
    aclrtEvent event = process->events[step->event];
    int code = aclrtRecordEvent(event, process->streams[step->event_stream]);

    if (code)
        return code;
    return step->operation.kind == STEP_WAIT_EVENT ? aclrtStreamWaitEvent(stream, event)
                                                   : aclrtSynchronizeEvent(event);
}

int perform_step(struct process *process, int index)
{
    const struct step *step = &process->run->program->steps[index];
    const struct operation *operation = &step->operation;
    const struct part *part = &step->parts[process->rank];
    aclrtStream stream = process->streams[part->stream];
    uint8_t *source = process->buffers[part->source];
    uint8_t *target = process->buffers[part->target];
    struct task *task = &process->tasks[index];

    *task = (struct task){process, index, operation->kind == STEP_FILL ? target : source, NONE};
    switch (operation->kind) {
    case STEP_FILL:
        return aclrtLaunchHostFunc(stream, fill, task);
    case STEP_VERIFY:
        return aclrtLaunchHostFunc(stream, verify, task);
    case STEP_SLEEP:
        return aclrtLaunchHostFunc(stream, hold_up, task);
    case STEP_COPY:
        return aclrtMemcpyAsync(target + operation->offset, operation->count, source,
                                operation->count, ACL_MEMCPY_DEFAULT, stream);
    case STEP_ALLOCATE:
        reallocate(process, part->target, step->memory);
        return 0;
    case STEP_WAIT_EVENT:
    case STEP_SYNC_EVENT:
        return use_event(process, step, stream);
    case STEP_SYNC_STREAM:
        return aclrtSynchronizeStream(stream);
    case STEP_SPLIT:
        return split(process, step);
    case STEP_DESTROY:
        return destroy(process, step->comm);
    default:
        return communicate(process, task);
    }
}
