#include "integration/chaos/program.h"

#include "integration/chaos/element.h"

const struct operation *program_operation(const struct program *program, int index, int rank)
{
    const struct fault *fault = &program->fault;

    if (fault->kind == FAULT_MISMATCH && index == fault->step && rank == fault->victim)
        return &fault->operation;
    return &program->steps[index].operation;
}

int group_find(const struct group *group, int rank)
{
    for (int member = 0; member < group->size; member++)
        if (group->ranks[member] == rank)
            return member;
    return NONE;
}

bool step_includes(const struct step *step, int rank)
{
    return step->ranks >> rank & 1;
}

bool operation_reduces(const struct operation *operation)
{
    enum step_kind kind = operation->kind;

    return kind == STEP_ALLREDUCE || kind == STEP_REDUCE || kind == STEP_REDUCE_SCATTER;
}

bool operation_has_root(const struct operation *operation)
{
    enum step_kind kind = operation->kind;

    return kind == STEP_REDUCE || kind == STEP_BROADCAST || kind == STEP_GATHER ||
           kind == STEP_SCATTER;
}

bool operation_scatters(const struct operation *operation)
{
    enum step_kind kind = operation->kind;

    return kind == STEP_REDUCE_SCATTER || kind == STEP_SCATTER || kind == STEP_ALLTOALL;
}

bool operation_gathers(const struct operation *operation)
{
    enum step_kind kind = operation->kind;

    return kind == STEP_ALLGATHER || kind == STEP_GATHER || kind == STEP_ALLTOALL;
}

int operation_blocks(const struct operation *operation, const struct group *group)
{
    return operation_scatters(operation) || operation_gathers(operation) ? group->size : 1;
}

size_t operation_bytes(const struct operation *operation, const struct group *group)
{
    return operation_blocks(operation, group) * operation->count * element_size(operation->type);
}

int64_t operation_count(const struct operation *operation, int from, int to)
{
    if (!operation->uneven)
        return operation->count;

    uint64_t state = operation->seed + (operation_gathers(operation) ? from * MAX_RANKS : 0) +
                     (operation_scatters(operation) ? to : 0);
    return random_next(&state) % 4 ? (int64_t)(random_next(&state) % (operation->count + 1)) : 0;
}

/* In place, the smaller of the two is the member's own block of the larger. */
static size_t locate(const struct operation *operation, bool in_own_block, int member)
{
    return operation->offset +
           (in_own_block ? member * operation->count * element_size(operation->type) : 0);
}

size_t operation_input(const struct operation *operation, const struct part *part, int member)
{
    bool smaller = operation_gathers(operation) && !operation_scatters(operation);

    return locate(operation, smaller && part->source == part->target, member);
}

size_t operation_output(const struct operation *operation, const struct part *part, int member)
{
    bool smaller = operation_scatters(operation) && !operation_gathers(operation);

    return locate(operation, smaller && part->source == part->target, member);
}
