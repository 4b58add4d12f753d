/* How one call would run: the prediction for each algorithm, the choice, and one rank's steps. */
#include "commands.h"
#include "output.h"
#include "units.h"

static const char *const buffer_names[] = {"input", "output", "scratch", NULL};

static const char *chooser_of(const struct job *job, const struct job_call *call)
{
    const struct selector *selector = &job->selector;
    enum collective collective = call->call.collective;
    uint64_t bytes = call_bytes(&call->call, job->layout.size);

    if (selector->forced[collective])
        return "LCCL_ALGO";
    return tuning_find(&selector->tuning, collective, bytes) == call->choice ? "LCCL_TUNING_FILE"
                                                                             : "the cost model";
}

static void show_predictions(const struct job *job, const struct job_call *call)
{
    const struct machine *machine = &job->selector.machine;
    enum collective collective = call->call.collective;
    json_t *list = output_list("algorithms");

    output_text("\n%-14s %10s\n", "Algorithm", "Predicted");
    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        const struct algorithm *algorithm = algorithms[i];

        if (!algorithm->write[collective])
            continue;
        bool allowed = selector_allows(&job->selector, algorithm, collective);
        double seconds =
            machine->ranks > 1 ? algorithm->cost(machine, collective, (double)call->bytes) : 0;
        output_text("%-14s %10s", algorithm->name, units_time(seconds).text);
        if (algorithm == call->choice)
            output_text("  chosen by %s", chooser_of(job, call));
        output_text("%s\n", allowed ? "" : "  ruled out by LCCL_DETERMINISTIC");
        json_array_append_new(list, json_pack("{ss sf sb}", "name", algorithm->name,
                                              "predicted_seconds", seconds, "allowed", allowed));
    }
    output_set("choice", json_string(call->choice->name));
    output_set("chosen_by", json_string(chooser_of(job, call)));
}

/* Prints "own" for SELF. */
static json_t *show_peers(const struct plan *plan, const int16_t *peers, int count)
{
    const int *rank_at = plan->key.layout->rank_at;
    json_t *ranks = json_array();

    for (int i = 0; i < count; i++) {
        int rank = rank_at[peers[i] == SELF ? plan->key.self : peers[i]];

        output_text(peers[i] == SELF ? "%sown" : "%srank %d", i ? ", " : " ", rank);
        json_array_append_new(ranks, json_integer(rank));
    }
    return ranks;
}

static json_t *show_runs(const struct plan *plan, const struct step *step)
{
    const struct run *runs = plan->runs + step->runs;
    json_t *list = json_array();

    for (const struct run *run = runs; run < runs + step->run_count; run++) {
        output_text("%sblock%s %d", run > runs ? ", " : "", output_plural(run->count), run->block);
        if (run->count > 1)
            output_text("-%d", run->block + run->count - 1);
        if (run->source != NOWHERE)
            output_text(" from %s", buffer_names[run->source]);
        if (run->target != NOWHERE)
            output_text(" into %s", buffer_names[run->target]);
        json_array_append_new(list, json_pack("{si si ss? ss?}", "first", run->block, "count",
                                              run->count, "from", buffer_names[run->source], "into",
                                              buffer_names[run->target]));
    }
    return list;
}

static json_t *show_step(const struct plan *plan, const struct step *step)
{
    output_text("%5d  %s", (int)(step - plan->steps), step->operand_count > 1 ? "fold" : "take");
    json_t *operands = show_peers(plan, step_operands(plan, step), step->operand_count);
    output_text("%s", step->recipient_count ? "; send to" : "");
    json_t *recipients = show_peers(plan, step_recipients(plan, step), step->recipient_count);
    output_text(" (");
    json_t *blocks = show_runs(plan, step);
    output_text(")\n");
    return json_pack("{so so so sb}", "operands", operands, "recipients", recipients, "blocks",
                     blocks, "final", step->final);
}

static int show_steps(const struct job *job, const struct job_call *call)
{
    const struct flags *flags = job->flags;
    const struct algorithm *algorithm = flags->algorithm ?: call->choice;
    struct plan_key key = job_plan_key(job, flags->collective, flags->rank, flags->root);
    json_t *steps = json_array();
    struct plan plan;

    output_set("steps", steps);
    TRY(plan_build(algorithm, &key, &plan));
    int slices = (int)job_slice(job, call, &plan).count;
    int lanes = MIN(slices, job->shape.lanes);
    output_text(
        "\nWith %s: %d slice%s of %d block%s, on %d lane%s. Rank %d's steps for the first:\n",
        algorithm->name, slices, output_plural(slices), plan.blocks, output_plural(plan.blocks),
        lanes, output_plural(lanes), flags->rank);
    output_set("plan",
               json_pack("{ss si si si si}", "algorithm", algorithm->name, "rank", flags->rank,
                         "slices", slices, "blocks", plan.blocks, "lanes", lanes));
    for (int i = 0; i < plan.step_count; i++)
        json_array_append_new(steps, show_step(&plan, &plan.steps[i]));
    plan_free(&plan);
    return 0;
}

int plan_run(const struct job *job)
{
    const struct collective_traits *traits = &collective_traits[job->flags->collective];
    struct job_call call = job_call(job, job->flags->collective, job->flags->size);

    job_introduce(job);
    output_text("Call: %s of %s", traits->title, units_size(call.bytes).text);
    output_text(traits->rooted ? ", root %d\n" : "\n", MAX(job->flags->root, 0));
    output_set("collective", json_string(traits->name));
    output_set("bytes", json_integer((json_int_t)call.bytes));
    show_predictions(job, &call);
    return show_steps(job, &call);
}
