#include "support/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "support/job.h"
#include "support/reference.h"

/* Inputs repeat, so that large buffers are filled and checked at the speed of memory. The period
 * is a prime, so a slice in the wrong place still shows. */
enum { PERIOD = 251, WIDEST = 16, ALL_RANKS = -1 };

/* `count` elements of a rank's input, or of the fold of all inputs, from index `first`. */
struct span {
    int source;
    int64_t first;
    int64_t count;
};

const HcclDataType trial_types[] = {
    HCCL_DATA_TYPE_INT8,   HCCL_DATA_TYPE_INT16,  HCCL_DATA_TYPE_INT32,   HCCL_DATA_TYPE_FP16,
    HCCL_DATA_TYPE_FP32,   HCCL_DATA_TYPE_INT64,  HCCL_DATA_TYPE_UINT64,  HCCL_DATA_TYPE_UINT8,
    HCCL_DATA_TYPE_UINT16, HCCL_DATA_TYPE_UINT32, HCCL_DATA_TYPE_FP64,    HCCL_DATA_TYPE_BFP16,
    HCCL_DATA_TYPE_INT128, HCCL_DATA_TYPE_HIF8,   HCCL_DATA_TYPE_FP8E4M3, HCCL_DATA_TYPE_FP8E5M2,
    HCCL_DATA_TYPE_FP8E8M0};
const HcclReduceOp trial_ops[] = {HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX,
                                  HCCL_REDUCE_MIN, LCCL_REDUCE_AVG,  LCCL_REDUCE_BAND,
                                  LCCL_REDUCE_BOR, LCCL_REDUCE_BXOR};

uint64_t trial_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

size_t trial_type_size(HcclDataType type)
{
    if (type <= HCCL_DATA_TYPE_BFP16)
        return reference_size(type);
    return type == HCCL_DATA_TYPE_INT128 ? WIDEST : 1;
}

static bool is_float(HcclDataType type)
{
    return type == HCCL_DATA_TYPE_FP16 || type == HCCL_DATA_TYPE_BFP16 ||
           type == HCCL_DATA_TYPE_FP32 || type == HCCL_DATA_TYPE_FP64;
}

bool trial_can_reduce(HcclDataType type, HcclReduceOp op)
{
    return type <= HCCL_DATA_TYPE_BFP16 && !(is_float(type) && op >= LCCL_REDUCE_BAND);
}

static double float_input(const struct trial *trial, uint64_t random)
{
    double sign = random >> 63 ? -1 : 1;

    if (trial->payload == PAYLOAD_ROUNDED)
        return sign *
               ldexp(1 + (double)(random >> 8 & UINT32_MAX) / 0xfffffffb, (int)(random % 7) - 3);
    return sign * (trial->op == HCCL_REDUCE_PROD ? ldexp(1, (int)(random % 3) - 1)
                                                 : (double)(1 + random % 16));
}

static uint64_t integer_input(const struct trial *trial, uint64_t random)
{
    const uint64_t flags[] = {0, UINT64_MAX, trial->seed, trial->seed + (random >> 61)};

    if (trial->payload == PAYLOAD_FLAGS)
        return flags[random % 4];
    /* Even factors would soon leave nothing but zeros. */
    return trial->op == HCCL_REDUCE_PROD ? random | 1 : random;
}

static void make_input(const struct trial *trial, int rank, int64_t index, uint64_t element[2])
{
    uint64_t state = (trial->seed * JOB_MAX_RANKS + rank) * PERIOD + index % PERIOD;
    uint64_t random = trial_random(&state);

    element[0] = is_float(trial->type) ? reference_encode(trial->type, float_input(trial, random))
                                       : integer_input(trial, random);
    element[1] = ~random;
}

static uint64_t fold_inputs(const struct trial *trial, int64_t index)
{
    uint64_t inputs[JOB_MAX_RANKS][2];
    const char *sources[JOB_MAX_RANKS];

    for (int rank = 0; rank < trial->size; rank++) {
        make_input(trial, rank, index, inputs[rank]);
        sources[rank] = (const char *)inputs[rank];
    }
    struct fold fold = {.sources = sources, .source_count = trial->size, .divisor = trial->size};
    return reference_fold((struct operation){trial->type, trial->type, trial->op}, &fold, 0);
}

/* Returns how many bytes it wrote. */
static size_t make_period(const struct trial *trial, struct span span, char *period)
{
    size_t size = trial_type_size(trial->type);
    int64_t count = span.count < PERIOD ? span.count : PERIOD;

    for (int64_t i = 0; i < count; i++) {
        uint64_t element[2] = {0};

        if (span.source == ALL_RANKS)
            element[0] = fold_inputs(trial, span.first + i);
        else
            make_input(trial, span.source, span.first + i, element);
        memcpy(period + i * size, element, size);
    }
    return count * size;
}

static void fill(const struct trial *trial, char *data, struct span span)
{
    size_t bytes = span.count * trial_type_size(trial->type);

    for (size_t done = make_period(trial, span, data); done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}

static _Noreturn void fail(const struct trial *trial, const char *reason)
{
    LcalChoice choice = {"?"};
    const struct collective_traits *traits = &collective_traits[trial->collective];
    size_t block = trial->count * trial_type_size(trial->type);
    char cause[1024];

    snprintf(cause, sizeof(cause), "%s", reason);
    LcalCommGetChoice(trial->comm, traits->name,
                      (int64_t)block * (traits->block_per_rank ? trial->size : 1), &choice);
    check_fail(__FILE__, __LINE__,
               "%s by %s, count %" PRId64 ", type %d, op %d, root %d, seed %" PRIu64
               ", %s, memories %d and %d: %s",
               trial->shifts ? "Shift" : traits->title, trial->shifts ? "sends" : choice.algorithm,
               trial->count, trial->type, trial->op, trial->root, trial->seed,
               trial->in_place ? "in place" : "out of place", trial->send_memory,
               trial->receive_memory, cause);
}

static void expect(const struct trial *trial, const char *what, const char *data, struct span span)
{
    static _Thread_local char period[PERIOD * WIDEST];
    size_t length = make_period(trial, span, period);
    size_t bytes = span.count * trial_type_size(trial->type);
    size_t wrong = 0;
    char reason[128];

    if (!length ||
        (memcmp(data, period, length) == 0 && memcmp(data, data + length, bytes - length) == 0))
        return;
    while (wrong < bytes - 1 && data[wrong] == period[wrong % length])
        wrong++;
    snprintf(reason, sizeof(reason), "byte %zu of %s from rank %d is %#hhx, not %#hhx", wrong, what,
             span.source, data[wrong], period[wrong % length]);
    fail(trial, reason);
}

/* ---- What each collective means ---- */

static int input_blocks(const struct trial *trial)
{
    switch (trial->collective) {
    case REDUCESCATTER:
    case ALLTOALL:
        return trial->size;
    case BROADCAST:
        return trial->rank == trial->root;
    case SCATTER:
        return trial->rank == trial->root ? trial->size : 0;
    default:
        return 1;
    }
}

static int output_blocks(const struct trial *trial)
{
    switch (trial->collective) {
    case ALLGATHER:
    case ALLTOALL:
        return trial->size;
    case REDUCE:
        return trial->rank == trial->root;
    case GATHER:
        return trial->rank == trial->root ? trial->size : 0;
    default:
        return 1;
    }
}

static int shift_source(const struct trial *trial)
{
    return (trial->rank + trial->size - trial->root) % trial->size;
}

static struct span output_block(const struct trial *trial, int block)
{
    int64_t own = trial->rank * trial->count;

    switch (trial->collective) {
    case ALLGATHER:
    case GATHER:
        return (struct span){block, 0, trial->count};
    case REDUCESCATTER:
        return (struct span){ALL_RANKS, own, trial->count};
    case BROADCAST:
        return (struct span){trial->root, 0, trial->count};
    case SCATTER:
        return (struct span){trial->root, own, trial->count};
    case ALLTOALL:
        return (struct span){block, own, trial->count};
    default:
        return (struct span){trial->shifts ? shift_source(trial) : ALL_RANKS, 0, trial->count};
    }
}

/* Tags are few, so that shifts in flight together often share one and must match in order. */
static int shift(const struct trial *t, aclrtStream stream)
{
    int target = (t->rank + t->root) % t->size;
    int tag = (int)(t->seed % 2);

    CHECK_OK(LcclGroupStart());
    CHECK_OK(LcclSend(t->send, t->count, t->type, target, tag, t->comm, stream));
    CHECK_OK(LcclRecv(t->receive, t->count, t->type, shift_source(t), tag, t->comm, stream));
    return LcclGroupEnd();
}

int trial_call(const struct trial *t, aclrtStream stream)
{
    if (t->shifts)
        return shift(t, stream);
    switch (t->collective) {
    case ALLREDUCE:
        return LcclAllReduce(t->send, t->receive, t->count, t->type, t->op, t->comm, stream);
    case ALLGATHER:
        return LcclAllGather(t->send, t->receive, t->count, t->type, t->comm, stream);
    case REDUCESCATTER:
        return LcclReduceScatter(t->send, t->receive, t->count, t->type, t->op, t->comm, stream);
    case BROADCAST:
        return LcclBroadcast(t->receive, t->count, t->type, t->root, t->comm, stream);
    case REDUCE:
        return LcclReduce(t->send, t->receive, t->count, t->type, t->op, t->root, t->comm, stream);
    case GATHER:
        return LcclGather(t->send, t->receive, t->count, t->type, t->root, t->comm, stream);
    case SCATTER:
        return LcclScatter(t->send, t->receive, t->count, t->type, t->root, t->comm, stream);
    case ALLTOALL:
        return LcclAlltoAll(t->send, t->receive, t->count, t->type, t->comm, stream);
    default:
        fail(t, "the reference lacks this collective");
    }
}

/* ---- A trial's steps ---- */

static struct span whole_input(const struct trial *trial)
{
    return (struct span){trial->rank, 0, input_blocks(trial) * trial->count};
}

void trial_prepare(struct trial *trial, LcalCommPtr comm)
{
    size_t block = trial->count * trial_type_size(trial->type);
    size_t offset = trial->offset * trial_type_size(trial->type);
    CommArgs *args;

    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    trial->comm = comm;
    trial->rank = args->rank;
    trial->size = args->rankSize;
    trial->in_place |= trial->collective == BROADCAST;

    int inputs = input_blocks(trial);
    int outputs = output_blocks(trial);
    int held = trial->in_place && inputs > outputs ? inputs : outputs;
    trial->buffers[0] = buffer_make(trial->receive_memory, held * block, offset);
    trial->receive = trial->buffers[0].data + (outputs && outputs < held ? trial->rank * block : 0);
    if (trial->in_place) {
        trial->send = trial->buffers[0].data + (inputs && inputs < held ? trial->rank * block : 0);
    } else {
        trial->buffers[1] = buffer_make(trial->send_memory, inputs * block, offset);
        trial->send = trial->buffers[1].data;
    }
    fill(trial, trial->send, whole_input(trial));
}

void trial_free(struct trial *trial)
{
    for (int i = 0; i < (trial->in_place ? 1 : 2); i++)
        if (!buffer_free(&trial->buffers[i]))
            fail(trial, "something was written outside a buffer");
}

void trial_finish(struct trial *trial)
{
    size_t bytes = trial->count * trial_type_size(trial->type);

    for (int block = 0; block < output_blocks(trial); block++)
        expect(trial, "the output", trial->receive + block * bytes, output_block(trial, block));
    if (!trial->in_place || !output_blocks(trial))
        expect(trial, "the input", trial->send, whole_input(trial));
    trial_free(trial);
}

void trial_run(struct trial trial, LcalCommPtr comm)
{
    trial_prepare(&trial, comm);
    if (trial_call(&trial, NULL) != 0)
        fail(&trial, LcalGetLastError());
    trial_finish(&trial);
}

int trial_attempt(struct trial trial, LcalCommPtr comm)
{
    trial_prepare(&trial, comm);
    int code = trial_call(&trial, NULL);
    if (code)
        trial_free(&trial);
    else
        trial_finish(&trial);
    return code;
}

void trial_run_each(struct trial trial, LcalCommPtr comm)
{
    for (int collective = 0; collective < TRIAL_COLLECTIVES; collective++) {
        trial.collective = collective;
        trial_run(trial, comm);
    }
}

/* Guard pages are rare, as they cost system calls. */
static enum memory draw_memory(uint64_t *state)
{
    uint64_t random = trial_random(state);

    return random % 16 ? random >> 63 : random / 16 % MEMORY_KINDS;
}

struct trial trial_draw(uint64_t *common, uint64_t *own, int size, size_t max_bytes)
{
    static const enum collective known[] = {ALLREDUCE, ALLGATHER, REDUCESCATTER, BROADCAST,
                                            REDUCE,    GATHER,    SCATTER,       ALLTOALL};
    struct trial trial = {known[trial_random(common) % (sizeof(known) / sizeof(*known))]};
    const struct collective_traits *traits = &collective_traits[trial.collective];
    size_t bytes = 64;

    do {
        trial.type = trial_types[trial_random(common) % TRIAL_TYPES];
        trial.op = trial_ops[trial_random(common) % TRIAL_OPS];
    } while (traits->reduces && !trial_can_reduce(trial.type, trial.op));
    while (bytes * 8 <= max_bytes && trial_random(common) % 4 == 0)
        bytes *= 8;
    bytes /= traits->block_per_rank ? size : 1;
    trial.count = trial_random(common) % (bytes / trial_type_size(trial.type) + 2);
    trial.root = trial_random(common) % size;
    trial.seed = trial_random(common);
    trial.in_place = trial_random(own) % 2;
    trial.send_memory = draw_memory(own);
    trial.receive_memory = draw_memory(own);
    trial.offset = trial_random(own) % 8;
    return trial;
}

struct trial trial_draw_with_shifts(uint64_t *common, uint64_t *own, int size, size_t max_bytes)
{
    struct trial trial = trial_draw(common, own, size, max_bytes);

    if (trial_random(common) % 8 == 0) {
        trial.collective = ALLREDUCE;
        trial.shifts = true;
        trial.in_place = false;
    }
    return trial;
}
