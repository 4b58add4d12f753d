#include "collectives/plan/builder.h"

#include <stdlib.h>

#include "base/error.h"
#include "collectives/algorithms/algorithm.h"
#include "collectives/call.h"

enum { MAX_LISTS = 8 + 4 * MAX_TIERS, MIN_STAGED_MESSAGES = LINK_DEPTH };

struct block {
    uint8_t held;            /* enum buffer: where this rank's latest version is */
    uint8_t form;            /* of that version */
    int scratch;             /* its index there, or -1 */
    bool rewritten[NOWHERE]; /* while walking back: a later step folds into it in this buffer */
};

struct builder_state {
    struct plan_builder builder;
    struct plan *plan;
    const struct collective_traits *traits;
    struct block *blocks;
    int *lists;
    int peer_count;
    int run_count;
    int capacities[3]; /* of steps, peers and runs */
    struct block_range last_kept;
    bool out_of_memory;
};

int *builder_list(struct plan_builder *builder)
{
    struct builder_state *state = (struct builder_state *)builder;

    return state->lists + builder->lists_used++ * (builder->key.layout->size + 1);
}

static int by_value(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

struct peers team_all(struct plan_builder *builder, const struct team *team)
{
    const struct layout *layout = builder->key.layout;
    int *list = builder_list(builder);

    for (int member = 0; member < team->size; member++)
        list[member] = layout->rank_at[team->members[member]];
    qsort(list, team->size, sizeof(*list), by_value);
    for (int i = 0; i < team->size; i++) {
        int vrank = layout->vrank_of[list[i]];
        list[i] = vrank == builder->key.self ? SELF : vrank;
    }
    return (struct peers){team->size, list};
}

struct peers team_others(struct plan_builder *builder, const struct team *team)
{
    int *list = builder_list(builder);

    for (int offset = 1; offset < team->size; offset++)
        list[offset - 1] = team_peer(team, offset);
    return (struct peers){team->size - 1, list};
}

/* ---- From moves to steps ---- */

static bool grow(void *array, int *capacity, int needed, size_t item_bytes)
{
    void **items = array;

    if (needed <= *capacity)
        return true;
    void *larger = realloc(*items, 2 * (size_t)needed * item_bytes);
    if (!larger)
        return false;
    *items = larger;
    *capacity = 2 * needed;
    return true;
}

static bool make_room(struct builder_state *state, const struct move *move)
{
    struct plan *plan = state->plan;
    int peers = state->peer_count + move->from.count + move->to.count;
    int runs = state->run_count + move->blocks.count + move->blocks.second_count;

    state->out_of_memory |=
        !grow(&plan->steps, &state->capacities[0], plan->step_count + 1, sizeof(struct step)) ||
        !grow(&plan->peers, &state->capacities[1], peers, sizeof(int16_t)) ||
        !grow(&plan->runs, &state->capacities[2], runs, sizeof(struct run));
    return !state->out_of_memory;
}

static int index_of_self(struct peers peers)
{
    for (int i = 0; i < peers.count; i++)
        if (peers.vranks[i] == SELF)
            return i;
    return -1;
}

static void add_recipients(struct builder_state *state, struct step *step, struct peers to)
{
    enum extent output = state->traits->output;

    for (int i = 0; i < to.count; i++) {
        if (to.vranks[i] == SELF)
            continue;
        state->plan->peers[state->peer_count++] = (int16_t)to.vranks[i];
        step->recipient_count++;
        if (output != EVERY_BLOCK &&
            (output == OWN_BLOCK || to.vranks[i] != state->builder.key.root))
            step->may_push = false;
    }
}

static void add_block(struct builder_state *state, struct step *step, int index, bool reads,
                      bool keeps)
{
    const struct plan_key *key = &state->builder.key;
    struct plan *plan = state->plan;
    struct block *block = &state->blocks[index];
    bool wanted = step->final && extent_holds(state->traits->output, key->self, key->root, index);
    struct run run = {.block = index,
                      .count = 1,
                      .source = reads ? block->held : NOWHERE,
                      .target = !keeps   ? NOWHERE
                                : wanted ? OUTPUT
                                         : SCRATCH,
                      .form = reads ? block->form : FORM_INPUT};

    if (keeps) {
        block->held = run.target;
        block->form = step_result_form(step);
    }
    if (run.target == SCRATCH && block->scratch < 0)
        block->scratch = plan->scratch_blocks++;
    bool in_scratch = run.source == SCRATCH || run.target == SCRATCH;
    run.scratch = in_scratch ? block->scratch : 0;

    struct run *last = step->run_count ? &plan->runs[state->run_count - 1] : NULL;
    if (last && last->block + last->count == index && last->source == run.source &&
        last->target == run.target && last->form == run.form &&
        (!in_scratch || last->scratch + last->count == run.scratch)) {
        last->count++;
    } else {
        plan->runs[state->run_count++] = run;
        step->run_count++;
    }
}

static bool same_blocks(struct block_range range, struct block_range other)
{
    return range.first == other.first && range.count == other.count && !range.second_count &&
           !other.second_count;
}

static enum form form_given(const struct move *move)
{
    return move->from.count > 1 && move->gives == FORM_INPUT ? FORM_PARTIAL : move->gives;
}

static int block_at(const struct plan_builder *builder, int index)
{
    return builder->order ? builder->order[index] : index;
}

void builder_move(struct plan_builder *builder, const struct move *move)
{
    struct builder_state *state = (struct builder_state *)builder;
    struct plan *plan = state->plan;
    struct block_range range = move->blocks;
    bool reads = index_of_self(move->from) >= 0;
    bool keeps = index_of_self(move->to) >= 0;
    bool final = move->final || !state->traits->reduces;

    if (range.count + range.second_count == 0 || !move->to.count || !make_room(state, move))
        return;
    /* Passing on what the last step kept is better done by that step, in the same pass. */
    if (reads && move->from.count == 1 && !keeps && same_blocks(range, state->last_kept) &&
        state->blocks[block_at(builder, range.first)].form == (final ? FORM_RESULT : move->gives)) {
        add_recipients(state, &plan->steps[plan->step_count - 1], move->to);
        return;
    }

    bool passes_result = final && move->from.count == 1 && move->takes != FORM_COMPRESSED;
    struct step *step = &plan->steps[plan->step_count++];
    *step = (struct step){.peers = state->peer_count,
                          .runs = state->run_count,
                          .operand_count = move->from.count,
                          .own = (int16_t)index_of_self(move->from),
                          .inputs = move->inputs,
                          .takes = passes_result ? FORM_RESULT : move->takes,
                          .gives = form_given(move),
                          .final = final,
                          .may_push = final && !state->traits->transposes};
    for (int i = 0; i < move->from.count; i++)
        plan->peers[state->peer_count++] = (int16_t)move->from.vranks[i];
    add_recipients(state, step, move->to);
    for (int i = 0; i < range.count + range.second_count; i++)
        add_block(
            state, step,
            block_at(builder, i < range.count ? range.first + i : range.second + i - range.count),
            reads, keeps);
    state->last_kept = keeps ? range : RANGE(0, 0);
}

/* ---- The whole plan ---- */

/* What is wanted in the output and never left the input is simply copied there. */
static void keep_own_blocks(struct builder_state *state)
{
    const struct plan_key *key = &state->builder.key;

    for (int block = 0; block < state->builder.blocks; block++)
        if (state->blocks[block].held == INPUT &&
            extent_holds(state->traits->output, key->self, key->root, block))
            MOVE(&state->builder, RANGE(block, 1), PEERS(SELF), PEERS(SELF), .final = true);
}

/* A later step that overwrites a block without reading it stores what peers made of it, so they are
 * done with it. One that folds into the block, or stores an unrelated one, has no such assurance.
 */
static void decide_lending(struct builder_state *state)
{
    struct plan *plan = state->plan;

    for (int index = plan->step_count - 1; index >= 0; index--) {
        struct step *step = &plan->steps[index];
        const struct run *runs = plan->runs + step->runs;
        enum buffer copy = step_copy(step, runs);

        step->lending = step->run_count == 1 && copy != NOWHERE ? LEND_ALWAYS : LEND_NEVER;
        for (const struct run *run = runs; run < runs + step->run_count; run++) {
            for (int i = 0; i < run->count; i++) {
                bool *rewritten = state->blocks[run->block + i].rewritten;

                if (step->lending && rewritten[copy])
                    step->lending = LEND_NEVER;
                if (step->lending && copy == INPUT && rewritten[OUTPUT])
                    step->lending = LEND_OUT_OF_PLACE;
                if (run->target != NOWHERE && (state->traits->transposes ||
                                               (run->source != NOWHERE && step->operand_count > 1)))
                    rewritten[run->target] = true;
            }
        }
    }
}

static void write_plan(struct builder_state *state, const struct algorithm *algorithm)
{
    struct plan_builder *builder = &state->builder;
    const struct plan_key *key = &builder->key;
    int size = key->layout->size;
    int *numbers = builder_list(builder);

    for (int i = 0; i <= size; i++)
        numbers[i] = i;
    for (int block = 0; block < size; block++) {
        bool given = extent_holds(state->traits->input, key->self, key->root, block);
        enum buffer where = key->collective == BROADCAST ? OUTPUT : INPUT; /* it has one buffer */

        state->blocks[block] = (struct block){.held = given ? where : NOWHERE, .scratch = -1};
    }
    builder->everyone = (struct team){size, key->self, numbers, numbers};
    builder->blocks = size;
    builder->width = 1;
    builder->widest =
        state->traits->reduces && size > 2 && !algorithm->rank_ordered ? FORM_PARTIAL : FORM_INPUT;
    if (size > 1)
        algorithm->write[key->collective](builder);
    builder->order = NULL;
    keep_own_blocks(state);
    decide_lending(state);
    state->plan->blocks = builder->blocks;
    state->plan->width = builder->width;
    state->plan->remote_width = builder->remote_width ?: builder->width;
    state->plan->staged = MAX(builder->staged, MIN_STAGED_MESSAGES * builder->width);
    state->plan->widest = builder->widest;
}

struct plan_key plan_key_for_call(const struct call *call, const struct layout *layout, int rank)
{
    struct formats formats = formats_of_call(call);

    return (struct plan_key){
        call->collective,
        layout,
        layout->vrank_of[rank],
        .root = collective_traits[call->collective].rooted ? layout->vrank_of[call->root] : 0,
        .narrow_host_sums = formats_round_host_sums(&formats) && !call->compression,
        .compresses = call->compression};
}

int plan_build(const struct algorithm *algorithm, const struct plan_key *key, struct plan *plan)
{
    size_t size = key->layout->size;
    struct builder_state state = {
        .builder.key = *key,
        .plan = plan,
        .traits = &collective_traits[key->collective],
        .blocks = malloc(size * sizeof(struct block)),
        .lists = malloc(MAX_LISTS * (size + 1) * sizeof(int)),
    };

    *plan = (struct plan){.key = *key};
    state.out_of_memory = !state.blocks || !state.lists;
    if (!state.out_of_memory)
        write_plan(&state, algorithm);
    free(state.blocks);
    free(state.lists);
    if (!state.out_of_memory)
        return 0;
    plan_free(plan);
    return error_no_memory("a plan");
}

void plan_free(struct plan *plan)
{
    free(plan->steps);
    free(plan->peers);
    free(plan->runs);
    *plan = (struct plan){0};
}
