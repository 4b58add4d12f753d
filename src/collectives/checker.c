#include "collectives/checker.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "collectives/walk.h"

#define FLAW(...) error_set(LCAL_ERROR_INTERNAL, __VA_ARGS__)

/* A block's contents. Each contribution is a random token; all zero means unwritten. */
struct value {
    uint64_t sum;   /* of the tokens, so that one missing or counted twice shows */
    uint64_t order; /* a fingerprint of how they were folded */
};

enum delivery { STAGED, LENT, LANDED, DELIVERY_COUNT };

struct message {
    const struct plan *plan; /* the sender's */
    const struct step *step;
    enum delivery delivery;
    struct value staged[];
};

struct check {
    const struct plan *plans;
    const struct collective_traits *traits;
    bool in_place;
    enum delivery delivery; /* used wherever the plan allows */
    struct value **memory;  /* by position: the output, then the scratch */
    struct value *result;   /* of the step under way */
};

static struct value token(int position, int block)
{
    uint64_t token = hash_add(hash_add(UINT64_MAX, position), block);

    return (struct value){token, token};
}

static struct value fold(struct value left, struct value right)
{
    return (struct value){left.sum + right.sum, hash_add(hash_add(1, left.order), right.order)};
}

/* Stands for AVG's division, which must come once and last. */
static struct value finish(struct value value)
{
    return (struct value){hash_add(1, value.sum), value.order};
}

static bool holds(const struct check *check, const struct plan *plan, enum buffer buffer, int block)
{
    return extent_holds(buffer == INPUT ? check->traits->input : check->traits->output,
                        plan->key.self, plan->key.root, block);
}

static int output_blocks(const struct check *check)
{
    return check->traits->output == OWN_BLOCK ? 1 : check->plans->blocks;
}

/* Null if the rank has no such memory. */
static struct value *cell(const struct check *check, const struct plan *plan, enum buffer buffer,
                          const struct run *run, int index)
{
    struct value *memory = check->memory[plan->key.self];

    if (buffer == SCRATCH && run->scratch + index < plan->scratch_blocks)
        return memory + output_blocks(check) + run->scratch + index;
    if (buffer == OUTPUT && holds(check, plan, OUTPUT, run->block + index))
        return memory + (run->block + index) % output_blocks(check);
    return NULL;
}

static struct value read_cell(const struct check *check, const struct plan *plan,
                              enum buffer buffer, const struct run *run, int index)
{
    bool given = buffer == INPUT && holds(check, plan, INPUT, run->block + index);
    const struct value *value =
        cell(check, plan, given && check->in_place ? OUTPUT : buffer, run, index);

    return value ? *value : given ? token(plan->key.self, run->block + index) : (struct value){0};
}

static int width_of(const struct plan *plan, const struct step *step)
{
    int width = 0;

    for (int i = 0; i < step->run_count; i++)
        width += plan->runs[step->runs + i].count;
    return width;
}

/* The block at `offset` in a message, as its receiver sees it now. */
static struct value read_message(const struct check *check, const struct plan *receiver,
                                 const struct message *message, int offset)
{
    const struct run *run = message->plan->runs + message->step->runs;

    if (message->delivery == STAGED)
        return message->staged[offset];
    if (message->delivery == LENT)
        return read_cell(check, message->plan, step_copy(message->step, run), run, offset);
    return read_cell(check, receiver, OUTPUT, run, offset);
}

static int fold_block(struct check *check, const struct plan *plan, const struct step *step,
                      void *const *received, const struct run *run, int index, int offset)
{
    struct value *result = &check->result[offset];

    for (int i = 0; i < step->operand_count; i++) {
        struct value operand = received[i] ? read_message(check, plan, received[i], offset)
                                           : read_cell(check, plan, run->source, run, index);
        if (!operand.order)
            return FLAW("reads block %d before it is written", run->block + index);
        *result = i ? fold(*result, operand) : operand;
    }
    if (step->final && step->operand_count > 1)
        *result = finish(*result);
    if (run->target == NOWHERE)
        return 0;
    struct value *kept = cell(check, plan, run->target, run, index);
    if (!kept)
        return FLAW("has no room to keep block %d", run->block + index);
    *kept = *result;
    return 0;
}

static int deliver(struct check *check, const struct plan *plan, const struct step *step,
                   int recipient, void **sent)
{
    const struct run *run = plan->runs + step->runs;
    bool lendable = step->lending >= (check->in_place ? LEND_ALWAYS : LEND_OUT_OF_PLACE);
    bool allowed = check->delivery == LENT ? lendable : step->lands && step->run_count == 1;
    enum delivery delivery = allowed ? check->delivery : STAGED;
    size_t staged = delivery == STAGED ? width_of(plan, step) * sizeof(struct value) : 0;
    struct message *message = malloc(sizeof(*message) + staged);

    *sent = message;
    if (!message)
        return error_no_memory("the checker");
    *message = (struct message){plan, step, delivery};
    memcpy(message->staged, check->result, staged);
    for (int index = 0; delivery == LANDED && index < run->count; index++) {
        struct value *landing = cell(check, &check->plans[recipient], OUTPUT, run, index);

        if (!landing)
            return FLAW("lands block %d outside an output", run->block + index);
        *landing = check->result[index];
    }
    return 0;
}

static int try_step(struct check *check, const struct plan *plan, const struct step *step,
                    void *const *received, void **sent)
{
    const struct run *runs = plan->runs + step->runs;
    int width = width_of(plan, step);
    int offset = 0;

    if (width > (step->recipient_count ? plan->width : plan->blocks))
        return FLAW("moves %d blocks, more than the plan's width", width);
    for (int i = 0; i < step->operand_count; i++) {
        const struct message *message = received[i];

        if (message && width_of(message->plan, message->step) != width)
            return FLAW("gets a message of another length from %d", message->plan->key.self);
    }
    for (const struct run *run = runs; run < runs + step->run_count; run++)
        for (int index = 0; index < run->count; index++)
            TRY(fold_block(check, plan, step, received, run, index, offset++));
    for (int i = 0; i < step->recipient_count; i++)
        TRY(deliver(check, plan, step, step_recipients(plan, step)[i], &sent[i]));
    return 0;
}

static int run_step(void *check, const struct plan *plan, const struct step *step,
                    void *const *received, void **sent)
{
    int code = try_step(check, plan, step, received, sent);

    if (code != LCAL_ERROR_INTERNAL)
        return code;
    return FLAW("step %d of position %d %s", (int)(step - plan->steps), plan->key.self,
                error_text());
}

/* Worked out from the collective's definition alone, folding in rank order. */
static struct value expected(const struct check *check, int position, int block)
{
    const struct plan_key *key = &check->plans->key;
    struct value value = token(key->layout->position_of[0], block);

    if (check->traits->transposes)
        return token(block, position);
    if (!check->traits->reduces)
        return token(check->traits->input == OWN_BLOCK ? block : key->root, block);
    for (int rank = 1; rank < key->layout->size; rank++)
        value = fold(value, token(key->layout->position_of[rank], block));
    return key->layout->size > 1 ? finish(value) : value;
}

static int check_outputs(const struct check *check, bool rank_ordered)
{
    const struct plan *end = check->plans + check->plans->key.layout->size;

    for (int block = 0; block < check->plans->blocks; block++) {
        struct value wanted = expected(check, 0, block);
        bool order_known = rank_ordered;

        for (const struct plan *plan = check->plans; plan < end; plan++) {
            const struct value *value = cell(check, plan, OUTPUT, &(struct run){block}, 0);

            if (check->traits->transposes)
                wanted = expected(check, plan->key.self, block);
            if (value && value->sum != wanted.sum)
                return FLAW("position %d ends with a wrong block %d", plan->key.self, block);
            if (value && order_known && value->order != wanted.order)
                return FLAW("position %d has block %d folded in another order", plan->key.self,
                            block);
            wanted.order = value ? value->order : wanted.order;
            order_known |= value != NULL;
        }
    }
    return 0;
}

static void fill_memory(const struct check *check, const struct plan *plan)
{
    memset(check->memory[plan->key.self], 0,
           (output_blocks(check) + plan->scratch_blocks) * sizeof(struct value));
    for (int block = 0; check->in_place && block < plan->blocks; block++) {
        struct value *value = cell(check, plan, OUTPUT, &(struct run){block}, 0);

        if (value && holds(check, plan, INPUT, block))
            *value = token(plan->key.self, block);
    }
}

static int check_every_way(struct check *check, bool rank_ordered)
{
    const struct plan_key *key = &check->plans->key;

    for (int way = 0; way < 2 * DELIVERY_COUNT; way++) {
        struct walk walk = {check->plans, .backward = way % 2, check, run_step};

        check->in_place = way >= DELIVERY_COUNT || key->collective == BROADCAST;
        check->delivery = way % DELIVERY_COUNT;
        for (int position = 0; position < key->layout->size; position++)
            fill_memory(check, &check->plans[position]);
        TRY(walk_run(&walk));
        TRY(check_outputs(check, rank_ordered));
    }
    return 0;
}

int checker_check(const struct plan *plans, bool rank_ordered)
{
    int size = plans->key.layout->size;
    struct check check = {.plans = plans,
                          .traits = &collective_traits[plans->key.collective],
                          .memory = calloc(size, sizeof(struct value *)),
                          .result = calloc(plans->blocks, sizeof(struct value))};
    int code = check.memory && check.result ? 0 : error_no_memory("the checker");

    for (int position = 0; position < size && !code; position++) {
        const struct plan *plan = &plans[position];

        check.memory[position] =
            malloc((output_blocks(&check) + plan->scratch_blocks) * sizeof(struct value));
        if (!check.memory[position])
            code = error_no_memory("the checker");
        else if (plan->blocks != plans->blocks || plan->width != plans->width)
            code = FLAW("position %d would cut other slices than position 0", position);
    }
    if (!code)
        code = check_every_way(&check, rank_ordered);
    for (int position = 0; check.memory && position < size; position++)
        free(check.memory[position]);
    free(check.memory);
    free(check.result);
    return code;
}

int checker_prove(const struct algorithm *algorithm, const struct plan_key *key)
{
    struct plan *plans;

    TRY(walk_build_plans(algorithm, key, &plans));
    int code = checker_check(plans, algorithm->rank_ordered);
    walk_free_plans(plans, key->layout->size);
    return code;
}
