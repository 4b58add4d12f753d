/* Draws a legal program: no two streams of a rank use one buffer without an order between them. */
#include "integration/chaos/element.h"

enum {
    MAX_OFFSET = 64,
    MAX_REDUCED = 1 << 18, /* elements, which bounds the model's work */
    ORDINARY_TAGS = 2
};

struct draw {
    struct program *program;
    uint64_t state;
    int null_stream_percent, device_percent;
    bool any_peer;
    bool one_way; /* short calls with a root, whose senders run ahead and hear of no mismatch */
    bool live[MAX_COMMS];
    int last_stream[MAX_RANKS][BUFFERS]; /* where work on it may still be queued */
    enum memory_kind memory[MAX_RANKS][BUFFERS];
};

#define PICK(draw, choices) (choices)[below(draw, sizeof(choices) / sizeof(*(choices)))]

static int below(struct draw *draw, size_t limit)
{
    CHECK(limit > 0);
    return (int)(random_next(&draw->state) % limit);
}

static bool chance(struct draw *draw, int percent)
{
    return below(draw, 100) < percent;
}

/* From 0 to the limit, with each order of magnitude about as likely. */
static int any_magnitude(struct draw *draw, size_t limit)
{
    int shift = below(draw, 64 - __builtin_clzll(limit | 1));

    return below(draw, (limit >> shift) + 1);
}

static int any_stream(struct draw *draw)
{
    return chance(draw, draw->null_stream_percent) ? NULL_STREAM : 1 + below(draw, STREAMS - 1);
}

static int other_buffer(struct draw *draw, int buffer)
{
    return (buffer + 1 + below(draw, BUFFERS - 1)) % BUFFERS;
}

/* ---- Steps of one rank ---- */

static struct step *append(struct draw *draw, struct step step)
{
    struct program *program = draw->program;

    CHECK(program->step_count < MAX_STEPS);
    program->steps[program->step_count] = step;
    return &program->steps[program->step_count++];
}

static struct step *append_local(struct draw *draw, enum step_kind kind, int rank, struct part part)
{
    struct step step = {.operation = {.kind = kind}, .comm = NONE, .ranks = 1U << rank};

    step.parts[rank] = part;
    return append(draw, step);
}

/* Puts `stream` behind what is now queued on `earlier`. */
static void add_order(struct draw *draw, int rank, int earlier, int stream)
{
    enum step_kind kind = chance(draw, 30) ? STEP_SYNC_EVENT : STEP_SYNC_STREAM;

    if (stream != NULL_STREAM && chance(draw, 85))
        kind = STEP_WAIT_EVENT;

    struct part part = {.stream = kind == STEP_WAIT_EVENT ? stream : earlier};
    struct step *step = append_local(draw, kind, rank, part);
    step->event = below(draw, EVENTS);
    step->event_stream = earlier;
    for (int buffer = 0; buffer < BUFFERS && kind != STEP_WAIT_EVENT; buffer++)
        if (draw->last_stream[rank][buffer] == earlier)
            draw->last_stream[rank][buffer] = NULL_STREAM;
}

static void claim(struct draw *draw, int rank, int buffer, int stream)
{
    int earlier = draw->last_stream[rank][buffer];

    if (earlier != NULL_STREAM && earlier != stream)
        add_order(draw, rank, earlier, stream);
    draw->last_stream[rank][buffer] = stream;
}

/* Of the whole buffer, with any bytes. */
static struct step *add_fill(struct draw *draw, int rank, int buffer, int stream)
{
    claim(draw, rank, buffer, stream);

    struct step *step =
        append_local(draw, STEP_FILL, rank, (struct part){.stream = stream, .target = buffer});
    step->operation.type = HCCL_DATA_TYPE_UINT8;
    step->operation.count = (int64_t)draw->program->buffer_bytes;
    step->operation.seed = random_next(&draw->state);
    return step;
}

static void add_verify(struct draw *draw, int rank, int buffer, int stream, size_t bytes)
{
    claim(draw, rank, buffer, stream);

    struct step *step =
        append_local(draw, STEP_VERIFY, rank, (struct part){.stream = stream, .source = buffer});
    step->operation.type = HCCL_DATA_TYPE_UINT8;
    step->operation.count = (int64_t)bytes;
}

static void add_sleep(struct draw *draw, int rank, int stream)
{
    int microseconds = any_magnitude(draw, 8000);

    append_local(draw, STEP_SLEEP, rank, (struct part){.stream = stream})->microseconds =
        microseconds;
}

static void add_copy(struct draw *draw, int rank)
{
    struct part part = {.stream = any_stream(draw)};

    part.source = below(draw, BUFFERS);
    part.target = other_buffer(draw, part.source);
    claim(draw, rank, part.source, part.stream);
    claim(draw, rank, part.target, part.stream);

    struct operation *copy = &append_local(draw, STEP_COPY, rank, part)->operation;
    copy->type = HCCL_DATA_TYPE_UINT8;
    copy->offset = below(draw, MAX_OFFSET);
    copy->count = 1 + any_magnitude(draw, draw->program->buffer_bytes - MAX_OFFSET);
}

static void add_allocate(struct draw *draw, int rank, int buffer)
{
    enum memory_kind *memory = &draw->memory[rank][buffer];

    if (*memory == MEMORY_MALLOC)
        claim(draw, rank, buffer, NULL_STREAM);
    draw->last_stream[rank][buffer] = NULL_STREAM;
    *memory = chance(draw, draw->device_percent) ? MEMORY_DEVICE : below(draw, MEMORY_DEVICE);
    append_local(draw, STEP_ALLOCATE, rank, (struct part){.target = buffer})->memory = *memory;
    add_fill(draw, rank, buffer, chance(draw, 70) ? NULL_STREAM : any_stream(draw));
}

static void add_local_step(struct draw *draw, int rank)
{
    int buffer = below(draw, BUFFERS);
    int choice = below(draw, 4);

    if (choice == 0)
        add_fill(draw, rank, buffer, any_stream(draw));
    else if (choice == 1)
        add_sleep(draw, rank, any_stream(draw));
    else if (choice == 2)
        add_copy(draw, rank);
    else
        add_allocate(draw, rank, buffer);
}

/* ---- Steps of a communicator ---- */

static struct step begin_step(const struct draw *draw, enum step_kind kind, int comm)
{
    const struct group *group = &draw->program->groups[comm];
    struct step step = {.operation = {.kind = kind}, .comm = comm};

    for (int member = 0; member < group->size; member++)
        step.ranks |= 1U << group->ranks[member];
    return step;
}

static void draw_operation(struct draw *draw, struct operation *operation,
                           const struct group *group)
{
    static const HcclReduceOp float_ops[] = {HCCL_REDUCE_SUM, LCCL_REDUCE_AVG, HCCL_REDUCE_MAX,
                                             HCCL_REDUCE_MIN};
    static const HcclReduceOp integer_ops[] = {HCCL_REDUCE_SUM,  HCCL_REDUCE_SUM,  HCCL_REDUCE_SUM,
                                               LCCL_REDUCE_AVG,  LCCL_REDUCE_AVG,  HCCL_REDUCE_MAX,
                                               HCCL_REDUCE_MIN,  HCCL_REDUCE_PROD, LCCL_REDUCE_BOR,
                                               LCCL_REDUCE_BAND, LCCL_REDUCE_BXOR};
    enum step_kind kind = operation->kind;

    operation->type = below(draw, HCCL_DATA_TYPE_BFP16 + 1);
    operation->op =
        element_is_float(operation->type) ? PICK(draw, float_ops) : PICK(draw, integer_ops);
    operation->root = below(draw, group->size);
    operation->seed = random_next(&draw->state);
    operation->uneven = chance(draw, 25) && (kind == STEP_ALLGATHER || kind == STEP_ALLTOALL ||
                                             kind == STEP_REDUCE_SCATTER);

    size_t size = element_size(operation->type);
    size_t room = (draw->program->buffer_bytes - MAX_OFFSET) / size;
    if (operation_reduces(operation) && room > MAX_REDUCED)
        room = MAX_REDUCED;
    room /= operation_blocks(operation, group);
    operation->count = chance(draw, 35) ? below(draw, room + 1) : any_magnitude(draw, room);
    operation->offset = chance(draw, 50) ? 0 : size * below(draw, MAX_OFFSET / size);
}

/* Units that make a mean whole, and its sum too large for FP16. */
static void add_float_input(struct draw *draw, const struct step *step, int rank)
{
    const struct group *group = &draw->program->groups[step->comm];
    const struct operation *operation = &step->operation;
    struct step *fill = add_fill(draw, rank, step->parts[rank].source, step->parts[rank].stream);

    fill->operation.type = operation->type;
    fill->operation.offset = operation->offset;
    fill->operation.count = operation->count * operation_blocks(operation, group);
    fill->unit = operation->op == LCCL_REDUCE_AVG ? 2048 * group->size : 1;
}

static void draw_part(struct draw *draw, struct step *step, int rank)
{
    const struct operation *operation = &step->operation;
    struct part *part = &step->parts[rank];
    bool may_be_in_place = operation->kind != STEP_SEND_RECV &&
                           !(operation->kind == STEP_ALLTOALL && operation->uneven);

    part->stream = any_stream(draw);
    part->source = below(draw, BUFFERS);
    part->target = other_buffer(draw, part->source);
    if (operation->kind == STEP_BROADCAST || (may_be_in_place && chance(draw, 40)))
        part->target = part->source;
    if (operation_reduces(operation) && element_is_float(operation->type))
        add_float_input(draw, step, rank);
    claim(draw, rank, part->source, part->stream);
    claim(draw, rank, part->target, part->stream);
}

/* Some members send to the one a fixed distance on. A receive from any peer has a tag of its own,
 * so that only one message can match it. */
static void draw_messages(struct draw *draw, struct step *step, const struct group *group)
{
    int distance = below(draw, group->size);
    bool any_peer = draw->any_peer && chance(draw, 30);

    step->tag = any_peer ? ORDINARY_TAGS + draw->program->step_count : below(draw, ORDINARY_TAGS);
    for (int rank = 0; rank < MAX_RANKS; rank++)
        step->parts[rank].to = step->parts[rank].from = NONE;
    for (int from = 0; from < group->size; from++) {
        int to = (from + distance) % group->size;

        if (chance(draw, 30))
            continue;
        step->parts[group->ranks[from]].to = to;
        step->parts[group->ranks[to]].from = from;
    }
    for (int member = 0; member < group->size; member++) {
        struct part *part = &step->parts[group->ranks[member]];

        part->any_peer = any_peer && distance > 0;
        part->grouped = (part->to != NONE && part->from != NONE) || chance(draw, 30);
    }
}

static void add_aftermath(struct draw *draw, const struct step *step, int rank)
{
    const struct operation *operation = &step->operation;
    const struct part *part = &step->parts[rank];
    size_t end = operation->offset + operation_bytes(operation, &draw->program->groups[step->comm]);

    if (chance(draw, 50))
        add_verify(draw, rank, part->target, chance(draw, 70) ? part->stream : any_stream(draw),
                   end);
    if (chance(draw, 5))
        add_allocate(draw, rank, chance(draw, 70) ? part->source : part->target);
}

static void add_communication(struct draw *draw, int comm)
{
    static const enum step_kind kinds[] = {
        STEP_SEND_RECV, STEP_SEND_RECV, STEP_SEND_RECV,      STEP_ALLREDUCE, STEP_ALLREDUCE,
        STEP_ALLREDUCE, STEP_ALLREDUCE, STEP_REDUCE_SCATTER, STEP_REDUCE,    STEP_BROADCAST,
        STEP_BROADCAST, STEP_ALLGATHER, STEP_ALLGATHER,      STEP_GATHER,    STEP_SCATTER,
        STEP_ALLTOALL,  STEP_BARRIER};
    static const enum step_kind rooted[] = {STEP_BROADCAST, STEP_SCATTER, STEP_REDUCE, STEP_GATHER};
    const struct group *group = &draw->program->groups[comm];
    enum step_kind kind =
        draw->one_way && chance(draw, 90) ? PICK(draw, rooted) : PICK(draw, kinds);
    struct step step = begin_step(draw, kind, comm);

    draw_operation(draw, &step.operation, group);
    for (int member = 0; member < group->size; member++)
        draw_part(draw, &step, group->ranks[member]);
    if (step.operation.kind == STEP_SEND_RECV)
        draw_messages(draw, &step, group);
    append(draw, step);
    for (int member = 0; member < group->size; member++)
        add_aftermath(draw, &step, group->ranks[member]);
}

/* Into two parts, which a few ranks stay out of. Two communicators must be to spare. */
static void add_split(struct draw *draw, int comm)
{
    enum { KEYS = 3 };
    struct program *program = draw->program;
    const struct group *parent = &program->groups[comm];
    struct step step = begin_step(draw, STEP_SPLIT, comm);

    for (int member = 0; member < parent->size; member++) {
        struct part *part = &step.parts[parent->ranks[member]];

        part->child = chance(draw, 10) ? NONE : program->comm_count + chance(draw, 35);
        part->key = below(draw, KEYS);
    }
    for (int key = 0; key < KEYS; key++) {
        for (int member = 0; member < parent->size; member++) {
            const struct part *part = &step.parts[parent->ranks[member]];

            if (part->child == NONE || part->key != key)
                continue;
            struct group *child = &program->groups[part->child];
            child->ranks[child->size++] = parent->ranks[member];
            draw->live[part->child] = true;
        }
    }
    program->comm_count += 2;
    append(draw, step);
}

static void add_destroy(struct draw *draw, int comm)
{
    append(draw, begin_step(draw, STEP_DESTROY, comm));
    draw->live[comm] = false;
}

/* ---- The whole ---- */

static int any_live_comm(struct draw *draw)
{
    for (;;) {
        int comm = below(draw, draw->program->comm_count);

        if (draw->live[comm] && (draw->program->groups[comm].size > 1 || chance(draw, 20)))
            return comm;
    }
}

/* `kept` is not destroyed. One communicator is left for a shrink to make. */
static void add_turns(struct draw *draw, int kept, int turns)
{
    struct program *program = draw->program;
    const struct group *everyone = &program->groups[kept];

    add_communication(draw, kept);
    for (int turn = 0; turn < turns; turn++) {
        int comm = any_live_comm(draw);

        if (program->comm_count + 2 < MAX_COMMS && chance(draw, turn < 2 ? 40 : 4))
            add_split(draw, comm);
        else if (comm != kept && chance(draw, 4))
            add_destroy(draw, comm);
        else
            add_communication(draw, comm);
        while (chance(draw, 50))
            add_local_step(draw, everyone->ranks[below(draw, everyone->size)]);
    }
}

static void add_final_verifies(struct draw *draw, const struct group *group)
{
    for (int member = 0; member < group->size; member++)
        for (int buffer = 0; buffer < BUFFERS; buffer++)
            add_verify(draw, group->ranks[member], buffer, NULL_STREAM,
                       draw->program->buffer_bytes);
}

static void draw_mismatch(struct draw *draw, const struct step *step)
{
    struct fault *fault = &draw->program->fault;
    const struct group *group = &draw->program->groups[step->comm];
    int member = group_find(group, fault->victim);
    struct operation *odd = &fault->operation;

    *odd = step->operation;
    if (draw->one_way && (odd->kind == STEP_REDUCE || odd->kind == STEP_GATHER)) {
        member = odd->root; /* so that nobody receives */
        fault->victim = group->ranks[member];
    }
    if (operation_has_root(odd) && (draw->one_way || chance(draw, 70)))
        odd->root = odd->root == member ? (member + 1) % group->size : member;
    else if (operation_reduces(odd) && chance(draw, 40))
        odd->op = odd->op == HCCL_REDUCE_MAX ? HCCL_REDUCE_MIN : HCCL_REDUCE_MAX;
    else if (odd->kind == STEP_BARRIER)
        *odd = (struct operation){.kind = STEP_ALLREDUCE};
    else if (odd->count > 0 && !odd->uneven && chance(draw, 80))
        odd->count--;
    else
        *odd = (struct operation){.kind = STEP_BARRIER};
}

/* The higher, the more a fault at this step has to break; 0 if it cannot be there. */
static size_t fault_weight(const struct program *program, const struct step *step)
{
    const struct operation *operation = &step->operation;

    if (step->comm == NONE || program->groups[step->comm].size == 1)
        return 0;
    if (program->fault.kind == FAULT_MISMATCH)
        return operation->kind < STEP_ALLREDUCE ? 0 : 1 + operation_has_root(operation);
    if (operation->kind == STEP_SPLIT && program->fault.kind != FAULT_LONG_STOP)
        return program->buffer_bytes;
    return 1 + operation->count * element_size(operation->type);
}

/* At the best of a few steps. A program with no place for a mismatch goes without. */
static void place_fault(struct draw *draw)
{
    struct program *program = draw->program;
    struct fault *fault = &program->fault;
    size_t best = 0;

    for (int tries = 0, found = 0; tries < MAX_STEPS && found < 3; tries++) {
        int index = below(draw, program->step_count);
        size_t weight = fault_weight(program, &program->steps[index]);

        found += weight > 0;
        if (weight > best) {
            best = weight;
            fault->step = index;
        }
    }
    if (!best || fault->kind == FAULT_NONE) {
        *fault = (struct fault){.kind = FAULT_NONE, .victim = NONE};
        return;
    }

    const struct step *step = &program->steps[fault->step];
    const struct group *group = &program->groups[step->comm];
    fault->victim = group->ranks[below(draw, group->size)];
    fault->delay = below(draw, chance(draw, 50) ? 500 : 4000);
    fault->duration = 1000 + below(draw, 120000);

    /* The fabric gives buffers to the kernel, which a protected page would fail. */
    if (program->backend == JOB_WINDOW && fault->kind <= FAULT_KILL && chance(draw, 80)) {
        fault->trigger = chance(draw, 70) ? TRIGGER_SOURCE : TRIGGER_TARGET;
        fault->byte = below(draw, operation_bytes(&step->operation, group) + 1);
    }
    if (fault->kind == FAULT_MISMATCH)
        draw_mismatch(draw, step);
}

static void add_recovery(struct draw *draw)
{
    struct program *program = draw->program;
    enum fault_kind fault = program->fault.kind;
    int comm = program->shrunk_comm = program->comm_count++;
    struct group *survivors = &program->groups[comm];

    memset(draw->live, 0, sizeof(draw->live));
    memset(draw->last_stream, 0, sizeof(draw->last_stream));
    draw->live[comm] = true;
    for (int rank = 0; rank < program->size; rank++) {
        if (rank == program->fault.victim && fault != FAULT_ABORT && fault != FAULT_MISMATCH)
            continue;
        survivors->ranks[survivors->size++] = rank;
        for (int buffer = 0; buffer < BUFFERS; buffer++) {
            draw->memory[rank][buffer] =
                MEMORY_MALLOC; /* as it may be, if the rank stopped early */
            add_fill(draw, rank, buffer, any_stream(draw));
        }
    }
    add_turns(draw, comm, below(draw, 5));
    add_final_verifies(draw, survivors);
}

static const char *any_algorithm(struct draw *draw)
{
    int count = 0;

    while (LcalGetAlgorithmName("allreduce", count))
        count++;
    return chance(draw, 35) ? "auto" : LcalGetAlgorithmName("allreduce", below(draw, count));
}

static void draw_job(struct draw *draw)
{
    static const enum job_backend backends[] = {JOB_WINDOW, JOB_WINDOW, JOB_FABRIC, JOB_MIXED};
    static const size_t sizes[] = {1 << 10, 40 << 10, 300 << 10, 300 << 10, 2 << 20};
    struct program *program = draw->program;

    program->size = 2 + below(draw, MAX_RANKS - 1);
    program->backend = PICK(draw, backends);
    program->buffer_bytes = draw->one_way ? sizes[0] : PICK(draw, sizes);
    for (int rank = 0; rank < program->size && program->backend == JOB_MIXED; rank++)
        program->hosts[rank] = below(draw, 2 + program->size / 5);
    program->comm_count = program->root_comm_count = 1 + below(draw, MAX_ROOT_COMMS);
    for (int comm = 0; comm < program->comm_count; comm++) {
        program->algorithms[comm] = any_algorithm(draw);
        program->groups[comm].size = program->size;
        for (int rank = 0; rank < program->size; rank++)
            program->groups[comm].ranks[rank] = rank;
        draw->live[comm] = true;
    }
}

void program_draw(struct program *program, uint64_t seed)
{
    static const int percents[] = {0, 30, 70, 100};
    struct draw draw = {.program = program, .state = seed};

    memset(program, 0, sizeof(*program));
    program->seed = seed;
    program->shrunk_comm = NONE;

    enum fault_kind fault = program->fault.kind = below(&draw, FAULT_KINDS);
    draw.one_way = chance(&draw, fault == FAULT_MISMATCH ? 60 : 10);
    draw_job(&draw);
    draw.null_stream_percent = PICK(&draw, percents) * 9 / 10;
    draw.device_percent = chance(&draw, 30) ? 100 : PICK(&draw, percents);

    bool shrinks = fault > FAULT_SHORT_STOP && chance(&draw, fault == FAULT_LONG_STOP ? 10 : 40);
    program->aborts = shrinks || chance(&draw, 50);

    /* Nobody can tell that a receive from any peer was meant for one that has left in peace. */
    draw.any_peer = fault <= FAULT_SHORT_STOP ||
                    (program->aborts && fault != FAULT_EXIT && fault != FAULT_DESTROY);

    for (int rank = 0; rank < program->size; rank++)
        for (int buffer = 0; buffer < BUFFERS; buffer++)
            add_allocate(&draw, rank, buffer);
    add_turns(&draw, WORLD, 2 + below(&draw, 24));
    for (int comm = program->comm_count - 1; comm >= 0 && !shrinks; comm--)
        if (draw.live[comm] && chance(&draw, 40))
            add_destroy(&draw, comm);
    add_final_verifies(&draw, &program->groups[WORLD]);
    place_fault(&draw);
    program->recovery = program->step_count;
    if (shrinks && program->fault.kind != FAULT_NONE)
        add_recovery(&draw);
}
