#include "collectives/exec/schedule.h"

#include <stdlib.h>

#include "base/arithmetic.h"

struct writer {
    const struct plan *plan;
    const struct call *call;
    const struct collective_traits *traits;
    const struct block_layout *block_layouts;
    const struct slicing *slicing;
    struct formats formats;
    size_t sizes[OUTPUT + 1]; /* of an element in each buffer */
    size_t scratch_starts[FORM_COUNT];
};

/* Whether the form's format is neither the input's nor the output's. */
static bool is_wide(const struct writer *writer, enum form form)
{
    return form != FORM_INPUT &&
           !format_equals(writer->formats.of[form], writer->formats.of[FORM_RESULT]);
}

static bool is_wide_step(const struct writer *writer, const struct step *step)
{
    const struct run *runs = writer->plan->runs + step->runs;
    bool wide = is_wide(writer, step_result_form(step));

    for (int i = 0; i < step->operand_count; i++)
        wide |= i != step->own && is_wide(writer, step_operand_form(step, i));
    for (int i = 0; i < step->run_count; i++)
        wide |= is_wide(writer, runs[i].form);
    return wide;
}

static size_t scratch_block_bytes(const struct writer *writer, enum form form)
{
    return format_bytes(writer->formats.of[form], writer->slicing->piece);
}

/* Each wide form has a region of its own, so that a block can change form without overwriting
 * itself. Returns the size of them all. */
static size_t lay_out_scratch(struct writer *writer)
{
    size_t bytes = writer->plan->scratch_blocks * scratch_block_bytes(writer, FORM_RESULT);

    for (enum form form = 0; form < FORM_COUNT; form++) {
        if (!is_wide(writer, form))
            continue;
        writer->scratch_starts[form] = round_up(bytes, CACHE_LINE);
        bytes = writer->scratch_starts[form] +
                writer->plan->scratch_blocks * scratch_block_bytes(writer, form);
    }
    return bytes;
}

/* In elements, as if the buffer held every block. */
static size_t start_of(const struct writer *writer, enum buffer buffer, int block)
{
    const struct block_layout *block_layout =
        writer->block_layouts ? &writer->block_layouts[buffer] : NULL;

    if (!writer->traits->block_per_rank)
        return block * writer->slicing->piece;
    int rank = writer->plan->key.layout->rank_at[block];
    if (block_layout && block_layout->starts)
        return block_layout->starts[rank];
    return rank *
           (block_layout && block_layout->stride ? block_layout->stride : writer->call->count);
}

static size_t offset_of(const struct writer *writer, enum buffer buffer, enum form form,
                        const struct run *run, int index)
{
    if (buffer == SCRATCH)
        return writer->scratch_starts[form] +
               (run->scratch + index) *
                   scratch_block_bytes(writer, is_wide(writer, form) ? form : FORM_RESULT);
    if (buffer == NOWHERE ||
        (buffer == INPUT ? writer->traits->input : writer->traits->output) == OWN_BLOCK)
        return 0;
    return start_of(writer, buffer, run->block + index) * writer->sizes[buffer];
}

static size_t extent_of(const struct writer *writer, const struct run *run, int index)
{
    size_t count = writer->call->count;

    if (!writer->traits->block_per_rank)
        return count - MIN(count, start_of(writer, INPUT, run->block + index));
    if (!writer->traits->uneven)
        return count;
    return writer->block_layouts[run->source == INPUT ? INPUT : OUTPUT]
        .counts[writer->plan->key.layout->rank_at[run->block + index]];
}

/* Ranks' blocks lie apart in a slice, so each is a span. So is each block of a wide step, whose
 * tiles must start at the same elements on every rank. Other blocks lie side by side. */
static int spans_in(const struct writer *writer, const struct run *run, bool wide)
{
    return writer->traits->block_per_rank || wide ? run->count : 1;
}

static int write_spans(const struct writer *writer, const struct step *step, bool wide,
                       struct span *spans)
{
    const struct run *runs = writer->plan->runs + step->runs;
    int count = 0;

    for (const struct run *run = runs; run < runs + step->run_count; run++)
        for (int index = 0; index < spans_in(writer, run, wide); index++)
            spans[count++] = (struct span){
                .source = offset_of(writer, run->source, run->form, run, index),
                .target = offset_of(writer, run->target, step_result_form(step), run, index),
                .full = run->count / spans_in(writer, run, wide) * writer->slicing->piece,
                .extent = extent_of(writer, run, index),
                .source_buffer = run->source,
                .target_buffer = run->target,
                .source_form = run->form,
            };
    return count;
}

/* A widening call runs only on plans without partial results. There data is narrow until it is
 * folded or kept, and wide from then on. */
static void choose_kernel(const struct writer *writer, const struct step *step,
                          struct action *action)
{
    const struct call *call = writer->call;
    const struct run *run = writer->plan->runs + step->runs;
    bool folds = step->operand_count > 1;
    bool reads_wide = !folds && step->final && writer->traits->reduces && run->source != INPUT;
    bool writes_wide = reads_wide || folds || run->target != NOWHERE;

    action->operand_size = writer->sizes[reads_wide ? OUTPUT : INPUT];
    action->result_size = writer->sizes[writes_wide ? OUTPUT : INPUT];
    action->divisor =
        step_finishes(step) && call->op == LCCL_REDUCE_AVG ? writer->plan->key.layout->size : 1;
    if (action->wide_step)
        action->kernel = fold_find_wide();
    else if (action->result_size != action->operand_size)
        action->kernel = fold_find_widening(call->type, call_output_type(call), call->op);
    else
        action->kernel = folds ? fold_find(call->type, call->op) : fold_find_copy();
}

/* A step that only changes the format leaves no copy of its result to lend. */
static bool converts_in_passing(const struct writer *writer, const struct step *step)
{
    const struct run *run = writer->plan->runs + step->runs;

    return run->target == NOWHERE && !format_equals(writer->formats.of[run->form],
                                                    writer->formats.of[step_result_form(step)]);
}

static void write_action(const struct writer *writer, const struct step *step,
                         struct link *const *links, struct span *spans, struct action *action)
{
    const struct run *run = writer->plan->runs + step->runs;
    bool wide = is_wide_step(writer, step);

    *action = (struct action){
        .from = links + step->peers,
        .to = links + step->peers + step->operand_count,
        .spans = spans,
        .wide_step = wide ? step : NULL,
        .remote_offset = NO_REMOTE_OFFSET,
        .operand_count = step->operand_count,
        .recipient_count = step->recipient_count,
        .span_count = write_spans(writer, step, wide, spans),
        .own = step->own,
        .copy = step_copy(step, run),
        .lending = step->lending,
        .receives_final = step->final && !step_finishes(step) && step->own < 0,
    };
    choose_kernel(writer, step, action);
    if (writer->traits->uneven)
        action->salt = extent_of(writer, run, 0);
    if (action->span_count > 1 || (wide && converts_in_passing(writer, step)))
        action->lending = LEND_NEVER;
    else if (step->may_push && !writer->block_layouts &&
             action->result_size == writer->sizes[OUTPUT])
        action->remote_offset = start_of(writer, OUTPUT, run->block) * action->result_size;
}

static int make_room(struct schedule *schedule, int actions, int spans)
{
    if (actions < schedule->action_capacity && spans < schedule->span_capacity)
        return 0;
    schedule_free(schedule);
    schedule->actions = malloc((actions + 1) * sizeof(struct action));
    schedule->spans = malloc((spans + 1) * sizeof(struct span));
    if (!schedule->actions || !schedule->spans)
        return error_no_memory("a call");
    schedule->action_capacity = actions + 1;
    schedule->span_capacity = spans + 1;
    return 0;
}

int schedule_write(struct schedule *schedule, const struct plan *plan, struct link *const *links,
                   const struct call *call, const struct block_layout *block_layouts,
                   const struct slicing *slicing)
{
    struct writer writer = {plan,
                            call,
                            &collective_traits[call->collective],
                            block_layouts,
                            slicing,
                            formats_of_call(call),
                            {type_size(call->type), type_size(call_output_type(call))}};
    const struct step *end = plan->steps + plan->step_count;
    int spans = 0;

    for (const struct step *step = plan->steps; step < end; step++)
        for (int i = 0; i < step->run_count; i++)
            spans += spans_in(&writer, &plan->runs[step->runs + i], is_wide_step(&writer, step));
    TRY(make_room(schedule, plan->step_count, spans));

    spans = 0;
    schedule->end = schedule->actions;
    schedule->max_peers = 1;
    schedule->scratch_bytes = lay_out_scratch(&writer);
    for (const struct step *step = plan->steps; step < end; step++) {
        write_action(&writer, step, links, schedule->spans + spans, schedule->end);
        spans += schedule->end++->span_count;
        schedule->max_peers = MAX(schedule->max_peers, step->operand_count);
        schedule->max_peers = MAX(schedule->max_peers, step->recipient_count);
    }
    return 0;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->actions);
    free(schedule->spans);
    *schedule = (struct schedule){0};
}
