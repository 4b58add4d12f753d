#include "collectives/verify/checker.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/hash.h"
#include "collectives/verify/walk.h"

#define FLAW(...) error_set(LCAL_ERROR_INTERNAL, __VA_ARGS__)

enum { WORTH_A_THREAD = 128, MAX_STEPS_FOR_A_THREAD = 20 * 1000 * 1000 };

/* A block's contents. Each contribution is a random token; all zero means unwritten. */
struct value {
    uint64_t sum;              /* of the tokens, so that one missing or counted twice shows */
    uint64_t order : 41;       /* a fingerprint of how they were folded and rounded */
    uint64_t host : 13;        /* that they all come from, or SEVERAL_HOSTS */
    uint64_t roundings : 3;    /* the most that any of them has been through */
    uint64_t compressions : 2; /* likewise */
    uint64_t form : 3;
    uint64_t fault : 2; /* the first on their way */
};

enum { SEVERAL_HOSTS = (1 << 13) - 1, MAX_ROUNDINGS_COUNTED = 7, MAX_COMPRESSIONS = 2 };

/* These are reported with the outputs that they spoil. */
enum fault { SOUND, MISREAD, FOLD_AS_INPUT, ROUNDED_ACROSS_HOSTS };

enum delivery { STAGED, LENT, PUSHED, DELIVERY_COUNT };

/* A staged result of several blocks, shared by its recipients. */
struct payload {
    LIST_ENTRY(payload) others;
    int readers;
    struct value values[];
};

/* Small and complete, as millions can be under way and each is read long after it is written. */
struct message {
    union {
        struct value value;      /* staged, one block */
        struct payload *payload; /* staged, more */
        struct run run;          /* lent or pushed; `source` is where it lies */
    };
    uint16_t width;
    uint8_t delivery;
    uint8_t form;
};

/* The blocks that a rank's input or output holds. */
struct holding {
    int first;
    unsigned count;
};

struct rank {
    struct holding input;
    struct holding output;
    int vrank;
    int scratch_blocks;
    struct value *cells; /* the output, then the scratch */
};

struct check {
    const struct plan *plans;
    const struct collective_traits *traits;
    const int *host_of; /* by virtual rank */
    bool in_place;
    enum delivery delivery; /* used wherever the plan allows */
    bool any_pushable;
    struct rank *ranks;
    struct value *result; /* of the step under way */
    struct value *wanted; /* by block */
    LIST_HEAD(, payload) payloads;
};

static struct value token(const struct check *check, int vrank, int block)
{
    uint64_t token = hash_add(hash_add(UINT64_MAX, vrank), block);

    return (struct value){token, token | 1, check->host_of[vrank]};
}

static uint64_t fingerprint(uint64_t first, uint64_t second)
{
    return hash_add(first, second) >> 23 | 1;
}

static struct value fold(struct value left, struct value right)
{
    return (struct value){.sum = left.sum + right.sum,
                          .order = fingerprint(hash_add(1, left.order), right.order),
                          .host = left.host == right.host ? left.host : SEVERAL_HOSTS,
                          .roundings =
                              left.roundings > right.roundings ? left.roundings : right.roundings,
                          .compressions = MAX((int)left.compressions, (int)right.compressions),
                          .form = FORM_PARTIAL,
                          .fault = left.fault ? left.fault : right.fault};
}

/* Stands for AVG's division, which must come once and last. */
static struct value finish(struct value value)
{
    value.sum = hash_add(1, value.sum);
    return value;
}

static struct value with_fault(struct value value, enum fault fault)
{
    value.fault = value.fault ? value.fault : fault;
    return value;
}

static struct value read_as(struct value value, enum form form)
{
    return value.form == form ? value : with_fault(value, MISREAD);
}

/* Only FORM_PARTIAL holds a fold unrounded, and FORM_INPUT lacks even the range. */
static struct value write_as(struct value value, enum form form)
{
    if (form == FORM_INPUT && value.form != FORM_INPUT)
        value = with_fault(value, FOLD_AS_INPUT);
    if (form == FORM_HOST_SUM && value.host == SEVERAL_HOSTS)
        value = with_fault(value, ROUNDED_ACROSS_HOSTS);
    if (form == FORM_COMPRESSED && value.form != form) {
        value.compressions += value.compressions <= MAX_COMPRESSIONS;
        value.order = fingerprint(3, value.order);
    } else if (form != FORM_PARTIAL && value.form == FORM_PARTIAL) {
        value.roundings += value.roundings < MAX_ROUNDINGS_COUNTED;
    }
    if (form == FORM_HOST_SUM && value.form == FORM_PARTIAL)
        value.order = fingerprint(2, value.order);
    value.form = form;
    return value;
}

/* ---- Memory ---- */

static bool holds(struct holding holding, int block)
{
    return (unsigned)(block - holding.first) < holding.count;
}

/* Null if the rank has no such memory. */
static inline struct value *cell(const struct rank *rank, enum buffer buffer, const struct run *run,
                                 int index)
{
    if (buffer == SCRATCH && run->scratch + index < rank->scratch_blocks)
        return rank->cells + rank->output.count + run->scratch + index;
    if (buffer == OUTPUT && holds(rank->output, run->block + index))
        return rank->cells + (run->block + index - rank->output.first);
    return NULL;
}

static inline struct value read_cell(const struct check *check, const struct rank *rank,
                                     const struct run *run, int index)
{
    bool given = run->source == INPUT && holds(rank->input, run->block + index);
    const struct value *value =
        cell(rank, given && check->in_place ? OUTPUT : run->source, run, index);

    return value   ? *value
           : given ? token(check, rank->vrank, run->block + index)
                   : (struct value){0};
}

/* The block at `offset` in a message, as its receiver sees it now. */
static inline struct value read_message(const struct check *check, int sender, int receiver,
                                        const struct message *message, int offset)
{
    if (message->delivery == STAGED)
        return message->width == 1 ? message->value : message->payload->values[offset];
    struct value value = read_cell(
        check, &check->ranks[message->delivery == LENT ? sender : receiver], &message->run, offset);

    /* What is lent serves for another form too, in a call that gives both the same format. */
    return check->traits->reduces ? write_as(value, message->form) : value;
}

/* ---- Steps ---- */

static int fold_block(struct check *check, const struct turn *turn, const struct run *run,
                      int index, int offset)
{
    const struct step *step = turn->step;
    const struct rank *rank = &check->ranks[turn->plan->key.self];
    struct value result = {0};

    for (int i = 0; i < step->operand_count; i++) {
        int peer = step_operands(turn->plan, step)[i];
        struct value operand =
            peer == SELF ? read_cell(check, rank, run, index)
                         : read_message(check, peer, rank->vrank, turn->received[i], offset);
        if (!operand.order)
            return FLAW("reads block %d before it is written", run->block + index);
        if (check->traits->reduces)
            operand = read_as(operand, peer == SELF ? run->form : step_operand_form(step, i));
        result = i ? fold(result, operand) : operand;
    }
    if (step_finishes(step))
        result = finish(result);
    if (check->traits->reduces)
        result = write_as(result, step_result_form(step));
    check->result[offset] = result;
    if (run->target == NOWHERE)
        return 0;
    struct value *kept = cell(rank, run->target, run, index);
    if (!kept)
        return FLAW("has no room to keep block %d", run->block + index);
    __builtin_prefetch((const char *)kept - CACHE_LINE); /* where a ring keeps its next blocks */
    *kept = result;
    return 0;
}

static int stage(struct check *check, int recipients, struct message *message)
{
    size_t bytes = message->width * sizeof(struct value);

    message->value = *check->result;
    if (message->width == 1)
        return 0;
    struct payload *payload = malloc(sizeof(*payload) + bytes);
    if (!payload)
        return error_no_memory("the checker");
    payload->readers = recipients;
    memcpy(payload->values, check->result, bytes);
    LIST_INSERT_HEAD(&check->payloads, payload, others);
    message->payload = payload;
    return 0;
}

static void release(const struct message *message)
{
    if (message->delivery != STAGED || message->width == 1 || --message->payload->readers)
        return;
    LIST_REMOVE(message->payload, others);
    free(message->payload);
}

static int push(const struct check *check, int recipient, const struct run *run)
{
    for (int index = 0; index < run->count; index++) {
        struct value *remote_offset = cell(&check->ranks[recipient], OUTPUT, run, index);

        if (!remote_offset)
            return FLAW("pushes block %d outside an output", run->block + index);
        *remote_offset = check->result[index];
    }
    return 0;
}

static int deliver(struct check *check, const struct turn *turn, int width)
{
    const struct step *step = turn->step;
    const struct run *run = turn->plan->runs + step->runs;
    bool lendable = step->lending >= (check->in_place ? LEND_ALWAYS : LEND_OUT_OF_PLACE);
    bool pushable = step->may_push && step->run_count == 1;
    bool allowed = check->delivery == LENT ? lendable : pushable;
    struct message message = {.run = *run,
                              .width = width,
                              .delivery = allowed ? check->delivery : STAGED,
                              .form = step_result_form(step)};

    check->any_pushable |= pushable;
    message.run.source = message.delivery == LENT ? step_copy(step, run) : OUTPUT;
    if (message.delivery == STAGED)
        TRY(stage(check, step->recipient_count, &message));
    for (int i = 0; i < step->recipient_count; i++) {
        *(struct message *)turn->sent[i] = message;
        if (message.delivery == PUSHED)
            TRY(push(check, step_recipients(turn->plan, step)[i], run));
    }
    return 0;
}

static int try_step(struct check *check, const struct turn *turn)
{
    const struct plan *plan = turn->plan;
    const struct step *step = turn->step;
    const struct run *runs = plan->runs + step->runs;
    int width = step_width(plan, step);
    int offset = 0;

    if (width > (step->recipient_count ? MIN(plan->width, plan->blocks) : plan->blocks))
        return FLAW("moves %d blocks, more than the plan's width", width);
    for (int i = 0; i < step->recipient_count; i++) {
        bool leaves_host =
            check->host_of[step_recipients(plan, step)[i]] != check->host_of[plan->key.self];

        if (leaves_host && width > plan->remote_width)
            return FLAW("sends %d blocks to another host, more than the plan allows", width);
        if ((step_result_form(step) == FORM_COMPRESSED) != (leaves_host && plan->key.compresses))
            return FLAW("compresses other messages than those that it should");
    }
    for (int i = 0; i < step->operand_count; i++) {
        const struct message *message = turn->received[i];

        if (message && message->width != width)
            return FLAW("gets a message of another length from %d", step_operands(plan, step)[i]);
    }
    for (const struct run *run = runs; run < runs + step->run_count; run++)
        for (int index = 0; index < run->count; index++)
            TRY(fold_block(check, turn, run, index, offset++));
    for (int i = 0; i < step->operand_count; i++)
        if (turn->received[i])
            release(turn->received[i]);
    return step->recipient_count ? deliver(check, turn, width) : 0;
}

static __attribute__((flatten)) int run_step(void *check, const struct turn *turn)
{
    int code = try_step(check, turn);

    if (code != LCAL_ERROR_INTERNAL)
        return code;
    return FLAW("step %d of position %d %s", (int)(turn->step - turn->plan->steps),
                turn->plan->key.self, error_text());
}

/* ---- Whole walks ---- */

/* Worked out from the collective's definition alone, folding in rank order. */
static struct value expected(const struct check *check, int vrank, int block)
{
    const struct plan_key *key = &check->plans->key;
    struct value value = token(check, key->layout->vrank_of[0], block);

    if (check->traits->transposes)
        return token(check, block, vrank);
    if (!check->traits->reduces)
        return token(check, check->traits->input == OWN_BLOCK ? block : key->root, block);
    for (int rank = 1; rank < key->layout->size; rank++)
        value = fold(value, token(check, key->layout->vrank_of[rank], block));
    return key->layout->size > 1 ? finish(value) : value;
}

static int check_precision(const struct check *check, struct value value, int vrank, int block)
{
    static const char *const faults[] = {
        [MISREAD] = "was read in another form than it was written",
        [FOLD_AS_INPUT] = "was folded and then sent as an input",
        [ROUNDED_ACROSS_HOSTS] = "was rounded as a host's sum, but came from several hosts"};
    int allowed = check->plans->key.layout->levels[LEVEL_HOST].units > 1 ? 2 : 1;

    if (value.roundings > allowed)
        return FLAW("position %d has block %d with an input rounded %d times, over the limit of %d",
                    vrank, block, (int)value.roundings, allowed);
    if (value.compressions > MAX_COMPRESSIONS)
        return FLAW("position %d has block %d with an input compressed more than twice", vrank,
                    block);
    if (value.fault)
        return FLAW("position %d has block %d with a part that %s", vrank, block,
                    faults[value.fault]);
    return 0;
}

/* Where no order is promised, the first rank that has a block sets it for the others. */
static int check_outputs(const struct check *check, bool rank_ordered)
{
    int size = check->plans->key.layout->size;

    for (int block = 0; !rank_ordered && block < check->plans->blocks; block++)
        check->wanted[block].order = 0;
    for (const struct rank *rank = check->ranks; rank < check->ranks + size; rank++) {
        for (int block = rank->output.first; holds(rank->output, block); block++) {
            struct value value = rank->cells[block - rank->output.first];
            struct value *wanted = &check->wanted[block];

            if (check->traits->transposes)
                *wanted = expected(check, rank->vrank, block);
            if (value.sum != wanted->sum)
                return FLAW("position %d ends with a wrong block %d", rank->vrank, block);
            TRY(check_precision(check, value, rank->vrank, block));
            if (wanted->order && value.order != wanted->order)
                return FLAW("position %d has block %d folded in another order", rank->vrank, block);
            wanted->order = value.order;
        }
    }
    return 0;
}

static void fill_memory(const struct check *check, const struct rank *rank)
{
    memset(rank->cells, 0, (rank->output.count + rank->scratch_blocks) * sizeof(struct value));
    for (int block = rank->output.first; check->in_place && holds(rank->output, block); block++)
        if (holds(rank->input, block))
            rank->cells[block - rank->output.first] = token(check, rank->vrank, block);
}

static int check_deliveries(struct check *check, bool rank_ordered, bool in_place)
{
    const struct plan_key *key = &check->plans->key;

    for (int block = 0; block < check->plans->blocks; block++)
        check->wanted[block] = expected(check, 0, block);
    check->in_place = in_place || key->collective == BROADCAST;
    for (check->delivery = STAGED; check->delivery < DELIVERY_COUNT; check->delivery++) {
        struct walk walk = {{check->plans},
                            .lanes = 1,
                            .slices = 1,
                            .backward = (check->delivery + in_place) % 2,
                            .has_pools = check->delivery == STAGED,
                            .slot_bytes = sizeof(struct message),
                            .context = check,
                            .run_step = run_step};

        /* That would repeat the staged walk, step for step. */
        if (check->delivery == PUSHED && !check->any_pushable)
            continue;
        for (int vrank = 0; vrank < key->layout->size; vrank++)
            fill_memory(check, &check->ranks[vrank]);
        TRY(walk_run(&walk));
        TRY(check_outputs(check, rank_ordered));
    }
    return 0;
}

static struct holding holding_of(const struct plan *plan, enum extent extent)
{
    if (extent == OWN_BLOCK)
        return (struct holding){plan->key.self, 1};
    return (struct holding){
        0, extent_holds(extent, plan->key.self, plan->key.root, 0) ? plan->blocks : 0};
}

static int open_rank(const struct check *check, const struct plan *plan, struct rank *rank)
{
    if (plan->blocks != check->plans->blocks || plan->width != check->plans->width ||
        plan->remote_width != check->plans->remote_width || plan->staged != check->plans->staged ||
        plan->widest != check->plans->widest)
        return FLAW("position %d would cut other slices than position 0", plan->key.self);
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->recipient_count && !step->final && step->gives != FORM_COMPRESSED &&
            step->gives > plan->widest)
            return FLAW("position %d sends a wider form than its slices allow for", plan->key.self);
    *rank = (struct rank){holding_of(plan, check->traits->input),
                          holding_of(plan, check->traits->output), plan->key.self,
                          plan->scratch_blocks};
    rank->cells = malloc((rank->output.count + rank->scratch_blocks + 1) * sizeof(struct value));
    return rank->cells ? 0 : error_no_memory("the checker");
}

static int check_half(const struct plan *plans, bool rank_ordered, bool in_place)
{
    int size = plans->key.layout->size;
    struct check check = {.plans = plans,
                          .traits = &collective_traits[plans->key.collective],
                          .host_of = plans->key.layout->levels[LEVEL_HOST].unit_of,
                          .ranks = calloc(size, sizeof(struct rank)),
                          .result = calloc(plans->blocks, sizeof(struct value)),
                          .wanted = calloc(size, sizeof(struct value))};
    int code = check.ranks && check.result && check.wanted ? 0 : error_no_memory("the checker");

    for (int vrank = 0; vrank < size && !code; vrank++)
        code = open_rank(&check, &plans[vrank], &check.ranks[vrank]);
    if (!code)
        code = check_deliveries(&check, rank_ordered, in_place);
    for (struct payload *payload = LIST_FIRST(&check.payloads), *next; payload; payload = next) {
        next = LIST_NEXT(payload, others);
        free(payload);
    }
    for (int vrank = 0; check.ranks && vrank < size; vrank++)
        free(check.ranks[vrank].cells);
    free(check.ranks);
    free(check.result);
    free(check.wanted);
    return code;
}

struct in_place_half {
    const struct plan *plans;
    bool rank_ordered;
};

static void *check_in_place(void *plans_and_order)
{
    const struct in_place_half *half = plans_and_order;

    return check_half(half->plans, half->rank_ordered, true) == 0 ? plans_and_order : NULL;
}

/* A large job's halves run side by side, unless its plans are so long that there is no memory to
 * spare. A half that fails on the other thread is run again here, for its message. */
int checker_check(const struct plan *plans, bool rank_ordered)
{
    int size = plans->key.layout->size;
    struct in_place_half half = {plans, rank_ordered};
    pthread_t thread;
    void *proved = NULL;
    bool forked = size >= WORTH_A_THREAD &&
                  plans[size - 1].step_count * size <= MAX_STEPS_FOR_A_THREAD &&
                  pthread_create(&thread, NULL, check_in_place, &half) == 0;
    int code = check_half(plans, rank_ordered, false);

    if (forked)
        pthread_join(thread, &proved);
    return code || proved ? code : check_half(plans, rank_ordered, true);
}

int checker_prove(const struct algorithm *algorithm, const struct plan_key *key)
{
    struct plan *plans;

    TRY(walk_build_plans(algorithm, key, &plans));
    int code = checker_check(plans, algorithm->rank_ordered);
    walk_free_plans(plans, key->layout->size);
    return code;
}

int checker_prove_variants(const struct algorithm *algorithm, const struct plan_key *key)
{
    struct plan_key variant = *key;
    struct plan *plans;
    bool same = false;

    variant.variant = 0;
    TRY(walk_build_plans(algorithm, &variant, &plans));
    variant.variant = 1;
    int code = checker_check(plans, algorithm->rank_ordered)
                   ?: walk_compare_plans(algorithm, &variant, plans, &same);
    walk_free_plans(plans, key->layout->size);
    return code || same ? code : checker_prove(algorithm, &variant);
}
