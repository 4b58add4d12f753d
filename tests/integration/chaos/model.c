#include "integration/chaos/model.h"

#include <stdlib.h>

#include "integration/chaos/element.h"

struct machine {
    const struct program *program;
    uint8_t *buffers[MAX_RANKS][BUFFERS];
};

static uint8_t *allocate(size_t bytes)
{
    uint8_t *memory = calloc(bytes + 1, 1);

    CHECK(memory);
    return memory;
}

static uint8_t *duplicate(const uint8_t *memory, size_t bytes)
{
    return memcpy(allocate(bytes), memory, bytes);
}

static whole combine(HcclReduceOp op, whole left, whole right)
{
    switch (op) {
    case HCCL_REDUCE_PROD:
        return (uint64_t)left * (uint64_t)right;
    case HCCL_REDUCE_MAX:
        return left > right ? left : right;
    case HCCL_REDUCE_MIN:
        return left < right ? left : right;
    case LCCL_REDUCE_BAND:
        return left & right;
    case LCCL_REDUCE_BOR:
        return left | right;
    case LCCL_REDUCE_BXOR:
        return left ^ right;
    default:
        return left + right;
    }
}

static void reduce(const struct operation *operation, uint8_t *output, const uint8_t *const *inputs,
                   int input_count, size_t bytes)
{
    HcclDataType type = operation->type;
    size_t size = element_size(type);

    for (size_t at = 0; at < bytes; at += size) {
        whole value = element_load(type, inputs[0] + at);

        for (int i = 1; i < input_count; i++)
            value = combine(operation->op, value, element_load(type, inputs[i] + at));
        element_store(type, output + at,
                      operation->op == LCCL_REDUCE_AVG ? value / input_count : value);
    }
}

/* Whether the result of member `to` depends on member `from`. */
static bool hears(const struct operation *operation, const struct part *part, int from, int to)
{
    switch (operation->kind) {
    case STEP_BARRIER:
        return true;
    case STEP_SEND_RECV:
        return from == part->from;
    case STEP_BROADCAST:
    case STEP_SCATTER:
        return from == operation->root && operation->count > 0;
    case STEP_REDUCE:
    case STEP_GATHER:
        return to == operation->root && operation->count > 0;
    default:
        return operation_count(operation, from, to) > 0;
    }
}

/* From a mismatch on, no collective passes data between the victim and the others. */
static bool is_doomed(const struct program *program, int index, int to)
{
    const struct fault *fault = &program->fault;
    const struct step *step = &program->steps[index];
    const struct group *group = &program->groups[step->comm];
    int rank = group->ranks[to];

    if (fault->kind != FAULT_MISMATCH || index < fault->step ||
        step->comm != program->steps[fault->step].comm || step->operation.kind == STEP_SEND_RECV)
        return false;
    for (int from = 0; from < group->size; from++)
        if ((group->ranks[from] == fault->victim) != (rank == fault->victim) &&
            hears(program_operation(program, index, rank), &step->parts[rank], from, to))
            return true;
    return false;
}

/* Writes a member's output, given what the source buffers held before the step. */
static void receive(struct machine *machine, int index, int to, uint8_t *const *sources)
{
    const struct step *step = &machine->program->steps[index];
    const struct group *group = &machine->program->groups[step->comm];
    int rank = group->ranks[to];
    const struct operation *operation = program_operation(machine->program, index, rank);
    const struct part *part = &step->parts[rank];
    size_t size = element_size(operation->type);
    size_t block = operation->count * size;
    uint8_t *output = machine->buffers[rank][part->target] + operation_output(operation, part, to);
    const uint8_t *inputs[MAX_RANKS];
    int input_count = 0;

    for (int from = 0; from < group->size && operation->kind != STEP_BARRIER; from++) {
        if (!hears(operation, part, from, to))
            continue;

        const uint8_t *input = sources[from] +
                               operation_input(operation, &step->parts[group->ranks[from]], from) +
                               (operation_scatters(operation) ? to * block : 0);
        if (operation_reduces(operation))
            inputs[input_count++] = input;
        else
            memcpy(output + (operation_gathers(operation) ? from * block : 0), input,
                   operation_count(operation, from, to) * size);
    }
    if (input_count)
        reduce(operation, output, inputs, input_count, operation_count(operation, 0, to) * size);
}

/* Gives the ranks whose call must fail. */
static unsigned communicate(struct machine *machine, int index)
{
    const struct program *program = machine->program;
    const struct step *step = &program->steps[index];
    const struct operation *operation = &step->operation;
    const struct group *group = &program->groups[step->comm];
    size_t extent = operation->offset + operation_bytes(operation, group);
    uint8_t *sources[MAX_RANKS] = {0};
    unsigned doomed = 0;

    for (int member = 0; member < group->size; member++) {
        int rank = group->ranks[member];

        sources[member] = duplicate(machine->buffers[rank][step->parts[rank].source], extent);
    }
    for (int member = 0; member < group->size; member++) {
        if (is_doomed(program, index, member))
            doomed |= 1U << group->ranks[member];
        else
            receive(machine, index, member, sources);
    }
    for (int member = 0; member < MAX_RANKS; member++)
        free(sources[member]);
    return doomed;
}

static void apply(struct machine *machine, struct model *model, int index)
{
    const struct step *step = &machine->program->steps[index];
    const struct operation *operation = &step->operation;
    int rank = __builtin_ctz(step->ranks);
    const uint8_t *source = machine->buffers[rank][step->parts[rank].source];
    uint8_t *target = machine->buffers[rank][step->parts[rank].target];

    if (operation->kind == STEP_FILL)
        element_fill(step, target);
    else if (operation->kind == STEP_COPY)
        memcpy(target + operation->offset, source, operation->count);
    else if (operation->kind == STEP_VERIFY)
        model->expected[index] = duplicate(source, operation->count);
    else if (operation->kind >= STEP_SEND_RECV)
        model->doomed[index] = communicate(machine, index);
}

void model_run(struct model *model, const struct program *program)
{
    uint8_t *memory = allocate(MAX_RANKS * BUFFERS * program->buffer_bytes);
    struct machine machine = {.program = program};

    *model = (struct model){0};
    for (int i = 0; i < MAX_RANKS * BUFFERS; i++)
        machine.buffers[i / BUFFERS][i % BUFFERS] = memory + i * program->buffer_bytes;
    for (int index = 0; index < program->step_count; index++)
        apply(&machine, model, index);
    free(memory);
}

void model_free(struct model *model)
{
    for (int index = 0; index < MAX_STEPS; index++)
        free(model->expected[index]);
}
