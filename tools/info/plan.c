/* How one call would run: the prediction for each algorithm, the choice, the work that it takes,
 * and one rank's steps. */
#include "collectives/verify/counts.h"
#include "commands.h"
#include "output.h"
#include "units.h"

static const char *const buffer_names[] = {"input", "output", "scratch", NULL};

static const char *chooser_of(const struct job *job, const struct job_call *call)
{
    const struct selector *selector = &job->selector;
    enum collective collective = call->call.collective;
    uint64_t bytes = call_bytes(&call->call, job->layout.size);

    if (call->call.compression)
        return "LCCL_COMPRESS";
    if (selector->forced[collective])
        return "LCCL_ALGO";
    return selector->is_tuned && tuning_find(&selector->tuning, collective, bytes) == call->choice
               ? "LCCL_TUNING_FILE"
               : "the cost model";
}

static double predict(const struct algorithm *algorithm, const struct job_call *call)
{
    return call->machine.ranks > 1
               ? algorithm->cost(&call->machine, call->call.collective, (double)call->bytes)
               : 0;
}

static void show_compression(const struct job *job, const struct job_call *call)
{
    struct call given = call->call;

    given.compression = job->selector.compression;
    if (!call->call.compression) {
        output_text("\nThe call stays exact: %s\n", selector_why_exact(&job->selector, &given));
        return;
    }

    const char *name = options_compression_name(call->call.compression);
    struct job_call exact = job_exact_call(job, call);
    double exact_seconds = predict(exact.choice, &exact);
    double gain = exact_seconds / predict(call->choice, call);

    output_text("\nCompressed to %s at %.4g Gbit/s%s: %.2f times as fast as the exact %s (%s)\n",
                name, call->machine.bandwidth * 8e-9,
                job->selector.link_mbits ? "" : " (a guess; set LCCL_LINK_SPEED)", gain,
                exact.choice->name, units_time(exact_seconds).text);
    output_set("compression",
               json_pack("{ss sf ss sf}", "format", name, "predicted_gain", gain, "exact_algorithm",
                         exact.choice->name, "exact_predicted_seconds", exact_seconds));
}

static void show_predictions(const struct job *job, const struct job_call *call)
{
    struct job_call exact = job_exact_call(job, call);
    enum collective collective = call->call.collective;
    json_t *list = output_list("algorithms");

    output_text("\n%-14s %10s\n", "Algorithm", "Predicted");
    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        const struct algorithm *algorithm = algorithms[i];

        if (!algorithm->write[collective])
            continue;
        bool allowed = call->call.compression
                           ? algorithm == call->choice
                           : selector_allows(&job->selector, algorithm, collective);
        double seconds = predict(algorithm, allowed ? call : &exact);
        output_text("%-14s %10s", algorithm->name, units_time(seconds).text);
        if (algorithm == call->choice)
            output_text("  chosen by %s", chooser_of(job, call));
        output_text("%s\n", allowed                  ? ""
                            : call->call.compression ? "  cannot compress"
                                                     : "  ruled out by LCCL_DETERMINISTIC");
        json_array_append_new(list, json_pack("{ss sf sb}", "name", algorithm->name,
                                              "predicted_seconds", seconds, "allowed", allowed));
    }
    output_set("choice", json_string(call->choice->name));
    output_set("chosen_by", json_string(chooser_of(job, call)));
}

static void show_numa_bytes(const struct call_counts *counts, bool is_compressed)
{
    if (counts->numa_nodes > 1)
        output_text("Between %d NUMA nodes: %s; the least possible%s is %s\n", counts->numa_nodes,
                    units_size((uint64_t)counts->numa_bytes).text,
                    is_compressed ? " without compression" : "",
                    units_size((uint64_t)counts->least_numa_bytes).text);
    output_set("numa", json_pack("{si sf sf}", "nodes", counts->numa_nodes, "bytes",
                                 counts->numa_bytes, "least_bytes", counts->least_numa_bytes));
}

static int show_counts(const struct job *job, const struct job_call *call,
                       const struct algorithm *algorithm)
{
    static const struct {
        const char *key;
        const char *title;
        int decimals;
    } rows[RANK_COUNTS] = {
        [COUNT_MESSAGES] = {"messages", "Messages sent and received", 0},
        [COUNT_COPIES] = {"copies_per_byte", "Bytes copied for each byte", 2},
        [COUNT_LINES] = {"cache_lines", "Peers' cache lines touched", 0},
    };
    struct call counted = call->call;
    struct call_counts counts;

    counted.count = call->count;
    TRY(counts_of_call(&(struct counted_job){job->places, &job->layout, &job->shape}, algorithm,
                       &counted, &counts));
    json_t *object = json_object();
    output_text("\nWork of %-18s %14s %14s\n", algorithm->name, "Busiest rank", "Mean");
    for (enum rank_count count = 0; count < RANK_COUNTS; count++) {
        output_text("%-26s %14.*f %14.*f\n", rows[count].title, rows[count].decimals,
                    counts.most[count], MAX(rows[count].decimals, 1), counts.mean[count]);
        json_object_set_new(
            object, rows[count].key,
            json_pack("{sf sf}", "most", counts.most[count], "mean", counts.mean[count]));
    }
    output_set("counts", object);
    show_numa_bytes(&counts, counted.compression);
    return 0;
}

/* Prints "own" for SELF. */
static json_t *show_peer(const struct plan *plan, int peer, bool first)
{
    int rank = plan->key.layout->rank_at[peer == SELF ? plan->key.self : peer];

    output_text(peer == SELF ? "%sown" : "%srank %d", first ? " " : ", ", rank);
    return json_integer(rank);
}

/* The text leaves out a format that is the call's type. */
static json_t *show_format(const struct formats *formats, enum form form)
{
    char text[FORMAT_TEXT_BYTES];

    format_describe(formats->of[form], text);
    if (!format_equals(formats->of[form], formats->of[FORM_INPUT]))
        output_text(" as %s", text);
    return json_string(text);
}

static void show_formats(const struct job_call *call)
{
    const struct formats *formats = &call->formats;
    static const char *const keys[] = {"inputs", "host_sums", "partial_results", "results",
                                       "compressed"};
    static const char *const titles[] = {"inputs", "hosts' sums", "partial results", "results",
                                         "between hosts"};
    json_t *object = json_object();
    char text[FORMAT_TEXT_BYTES];

    output_text("Formats:\n");
    for (enum form form = 0; form < FORM_COUNT; form++) {
        double bytes = (double)format_bytes(formats->of[form], FORMAT_TILE) / FORMAT_TILE;

        if (form == (call->call.compression ? FORM_HOST_SUM : FORM_COMPRESSED))
            continue;
        output_text("  %-16s %s, %g byte%s\n", titles[form],
                    format_describe(formats->of[form], text), bytes, bytes > 1 ? "s" : "");
        json_object_set_new(object, keys[form],
                            json_pack("{ss sf}", "name", text, "element_bytes", bytes));
    }
    output_set("formats", object);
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

static json_t *show_step(const struct plan *plan, const struct step *step,
                         const struct formats *formats)
{
    json_t *operands = json_array(), *operand_formats = json_array(), *recipients = json_array();

    output_text("%5d  %s", (int)(step - plan->steps), step->operand_count > 1 ? "fold" : "take");
    for (int i = 0; i < step->operand_count; i++) {
        enum form form = i == step->own ? plan->runs[step->runs].form : step_operand_form(step, i);

        json_array_append_new(operands, show_peer(plan, step_operands(plan, step)[i], i == 0));
        json_array_append_new(operand_formats, show_format(formats, form));
    }
    output_text("%s", step->recipient_count ? "; send to" : step->final ? "" : "; keep");
    for (int i = 0; i < step->recipient_count; i++)
        json_array_append_new(recipients, show_peer(plan, step_recipients(plan, step)[i], i == 0));
    json_t *format = show_format(formats, step_result_form(step));
    output_text(" (");
    json_t *blocks = show_runs(plan, step);
    output_text(")\n");
    return json_pack("{so so so so so sb}", "operands", operands, "operand_formats",
                     operand_formats, "recipients", recipients, "format", format, "blocks", blocks,
                     "final", step->final);
}

static int show_steps(const struct job *job, const struct job_call *call,
                      const struct algorithm *algorithm)
{
    const struct flags *flags = job->flags;
    struct plan_key key = plan_key_for_call(&call->call, &job->layout, flags->rank);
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
        json_array_append_new(steps, show_step(&plan, &plan.steps[i], &call->formats));
    plan_free(&plan);
    return 0;
}

int plan_run(const struct job *job)
{
    const struct collective_traits *traits = &collective_traits[job->flags->collective];
    struct job_call call = job_call(job, job->flags->collective, job->flags->size);
    const struct algorithm *algorithm = job->flags->algorithm ?: call.choice;

    job_introduce(job);
    output_text("Call: %s of %s", traits->title, units_size(call.bytes).text);
    output_text(traits->rooted ? ", root %d\n" : "\n", MAX(job->flags->root, 0));
    output_set("collective", json_string(traits->name));
    output_set("bytes", json_integer((json_int_t)call.bytes));
    struct job_call shown = algorithm == call.choice ? call : job_exact_call(job, &call);
    if (traits->reduces)
        show_formats(&shown);
    show_predictions(job, &call);
    if (job->selector.compression)
        show_compression(job, &call);
    TRY(show_counts(job, &shown, algorithm));
    return show_steps(job, &shown, algorithm);
}
