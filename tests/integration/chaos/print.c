/* Writes a program out, a step to a line. "r2 s1 b0>b3" is rank 2, on stream 1, from buffer 0 to
 * buffer 3. Stream 0 is the null stream. Roots and peers are numbered in their communicator. */
#include <inttypes.h>

#include "integration/chaos/element.h"

const char *const step_names[STEP_KINDS] = {
    "fill",        "verify",    "sleep",   "copy",      "allocate",  "wait-event", "sync-event",
    "sync-stream", "split",     "destroy", "send-recv", "allreduce", "reduce",     "reduce-scatter",
    "broadcast",   "allgather", "gather",  "scatter",   "alltoall",  "barrier"};

const char *const fault_names[FAULT_KINDS] = {"none",  "short-stop", "long-stop", "kill",
                                              "abort", "exit",       "destroy",   "mismatch"};

static void print_operation(const struct operation *operation, FILE *file)
{
    static const char *const ops[] = {
        [HCCL_REDUCE_SUM] = "sum", [HCCL_REDUCE_PROD] = "prod", [HCCL_REDUCE_MAX] = "max",
        [HCCL_REDUCE_MIN] = "min", [LCCL_REDUCE_AVG] = "avg",   [LCCL_REDUCE_BAND] = "band",
        [LCCL_REDUCE_BOR] = "bor", [LCCL_REDUCE_BXOR] = "bxor"};

    fprintf(file, "%s%s", step_names[operation->kind], operation->uneven ? "-v" : "");
    if (operation->count && operation->kind != STEP_BARRIER)
        fprintf(file, " %" PRId64 " %s at %zu", operation->count, element_name(operation->type),
                operation->offset);
    if (operation_reduces(operation))
        fprintf(file, " %s", ops[operation->op]);
    if (operation_has_root(operation))
        fprintf(file, " root %d", operation->root);
}

static void print_messages(const struct step *step, const struct part *part, FILE *file)
{
    if (part->to != NONE)
        fprintf(file, " to %d", part->to);
    if (part->from != NONE)
        fprintf(file, " from %d%s", part->from, part->any_peer ? " as any" : "");
    fprintf(file, " tag %d%s", step->tag, part->grouped ? " grouped" : "");
}

static void print_part(const struct step *step, const struct part *part, FILE *file)
{
    static const char *const memories[MEMORY_KINDS] = {"malloc", "pinned", "device"};
    enum step_kind kind = step->operation.kind;

    if (kind == STEP_ALLOCATE)
        fprintf(file, " b%d %s", part->target, memories[step->memory]);
    else if (kind == STEP_SPLIT)
        fprintf(file, " colour %d key %d", part->child, part->key);
    else if (kind != STEP_DESTROY)
        fprintf(file, " s%d", part->stream);

    if (kind == STEP_FILL || kind == STEP_VERIFY)
        fprintf(file, " b%d", kind == STEP_FILL ? part->target : part->source);
    else if (kind == STEP_SLEEP)
        fprintf(file, " %d us", step->microseconds);
    else if (kind == STEP_WAIT_EVENT || kind == STEP_SYNC_EVENT)
        fprintf(file, " e%d of s%d", step->event, step->event_stream);
    else if (kind == STEP_COPY || kind >= STEP_SEND_RECV)
        fprintf(file, " b%d>b%d", part->source, part->target);

    if (kind == STEP_SEND_RECV)
        print_messages(step, part, file);
}

static void print_step(const struct program *program, int index, FILE *file)
{
    const struct step *step = &program->steps[index];

    fprintf(file, "%4d ", index);
    if (step->comm != NONE)
        fprintf(file, "c%d ", step->comm);
    print_operation(&step->operation, file);
    for (int rank = 0; rank < program->size; rank++) {
        if (!step_includes(step, rank))
            continue;
        fprintf(file, " | r%d", rank);
        print_part(step, &step->parts[rank], file);
    }
    fputc('\n', file);
}

static void print_job(const struct program *program, FILE *file)
{
    static const char *const backends[JOB_BACKENDS] = {"window", "fabric", "mixed"};

    fprintf(file, "job: %s, buffers of %zu bytes, hosts", backends[program->backend],
            program->buffer_bytes);
    for (int rank = 0; rank < program->size; rank++)
        fprintf(file, " %d", program->hosts[rank]);
    for (int comm = 0; comm < program->comm_count; comm++) {
        fprintf(file, "\nc%d:", comm);
        for (int member = 0; member < program->groups[comm].size; member++)
            fprintf(file, " r%d", program->groups[comm].ranks[member]);
        if (comm < program->root_comm_count)
            fprintf(file, ", %s", program->algorithms[comm]);
    }
    fputc('\n', file);
}

static void print_fault(const struct program *program, FILE *file)
{
    const struct fault *fault = &program->fault;

    fprintf(file, "fault: %s", fault_names[fault->kind]);
    if (fault->kind != FAULT_NONE)
        fprintf(file, " of r%d at step %d", fault->victim, fault->step);
    if (fault->trigger != TRIGGER_TIMER)
        fprintf(file, ", on byte %zu of its %s", fault->byte,
                fault->trigger == TRIGGER_SOURCE ? "source" : "target");
    if (fault->kind == FAULT_MISMATCH) {
        fputs(", where it calls ", file);
        print_operation(&fault->operation, file);
    }
    if (program->shrunk_comm != NONE)
        fprintf(file, "; survivors shrink c0 to c%d, and go on at step %d\n", program->shrunk_comm,
                program->recovery);
    else
        fprintf(file, "; ranks that fail %s\n", program->aborts ? "abort" : "destroy");
}

void program_print(const struct program *program, FILE *file)
{
    for (int index = 0; index < program->step_count; index++)
        print_step(program, index, file);
    print_job(program, file);
    print_fault(program, file);
}
