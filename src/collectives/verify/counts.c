#include "collectives/verify/counts.h"

#include <stdlib.h>
#include <string.h>

#include "collectives/exec/compiled_call.h"
#include "transport/shm/shm_link.h"

struct counter {
    const struct counted_job *job;
    const struct call *call;
    struct formats formats;
    const struct block_layout *block_layouts;
    int node_of[MAX_RANKS]; /* by virtual rank: the first of those on its NUMA node */
    struct slicing slicing;
    struct schedule schedule;
    double of_rank[RANK_COUNTS]; /* with copies in bytes */
    double numa_bytes;
};

/* A step in some slices that are all alike. */
struct repeated_step {
    const struct plan *plan;
    const struct step *step;
    const struct action *action;
    size_t advance; /* of one of them */
    double times;
};

/* ---- One rank ---- */

static bool is_local(const struct counter *counter, int vrank, int peer)
{
    const int *host_of = counter->job->layout->levels[LEVEL_HOST].unit_of;

    return counter->job->shape->max_local_ranks > 1 && host_of[vrank] == host_of[peer];
}

static size_t span_bytes(const struct counter *counter, const struct repeated_step *repeated,
                         int span, enum form form)
{
    return format_bytes(counter->formats.of[form],
                        span_length(&repeated->action->spans[span], repeated->advance));
}

static size_t message_bytes(const struct counter *counter, const struct repeated_step *repeated,
                            enum form form)
{
    size_t bytes = 0;

    for (int span = 0; span < repeated->action->span_count; span++)
        bytes += span_bytes(counter, repeated, span, form);
    return bytes;
}

/* What a rank has already needs no copy. A Broadcast's input is its output. */
static size_t kept_bytes(const struct counter *counter, const struct repeated_step *repeated)
{
    const struct action *action = repeated->action;
    bool takes_own = action->operand_count == 1 && action->own == 0;
    size_t bytes = 0;

    for (int i = 0; i < action->span_count; i++) {
        const struct span *span = &action->spans[i];
        bool is_there = takes_own && (span->source_buffer == span->target_buffer ||
                                      counter->call->collective == BROADCAST);

        if (span->target_buffer != NOWHERE && !is_there)
            bytes += span_bytes(counter, repeated, i, step_result_form(repeated->step));
    }
    return bytes;
}

static void count_step(struct counter *counter, const struct repeated_step *repeated)
{
    const struct step *step = repeated->step;
    const int16_t *operands = step_operands(repeated->plan, step);
    const int16_t *recipients = step_recipients(repeated->plan, step);
    int self = repeated->plan->key.self;
    size_t sent = message_bytes(counter, repeated, step_result_form(step));
    size_t lines = 0, crossings = 0, local_recipients = 0;

    if (!sent && repeated->advance) /* the engine skips it */
        return;
    for (int i = 0; i < step->operand_count; i++) {
        if (operands[i] == SELF || !is_local(counter, self, operands[i]))
            continue;
        size_t bytes = message_bytes(counter, repeated, step_operand_form(step, i));
        lines += 1 + (bytes > CELL_PAYLOAD ? divide_up(bytes, CACHE_LINE) : 0);
    }
    for (int i = 0; i < step->recipient_count; i++) {
        local_recipients += is_local(counter, self, recipients[i]);
        crossings += counter->node_of[recipients[i]] != counter->node_of[self];
    }

    size_t stagings = step->recipient_count - local_recipients + (local_recipients > 0);
    size_t copied = kept_bytes(counter, repeated) + stagings * sent;
    int messages = step->operand_count - (step->own >= 0) + step->recipient_count;

    counter->of_rank[COUNT_MESSAGES] += repeated->times * messages;
    counter->of_rank[COUNT_COPIES] += repeated->times * (double)copied;
    counter->of_rank[COUNT_LINES] += repeated->times * (double)(lines + local_recipients);
    counter->numa_bytes += repeated->times * (double)(crossings * sent);
}

static void count_slices(struct counter *counter, const struct plan *plan, size_t slice,
                         size_t times)
{
    for (int i = 0; times && i < plan->step_count; i++)
        count_step(counter,
                   &(struct repeated_step){plan, &plan->steps[i], &counter->schedule.actions[i],
                                           slice * counter->slicing.stride, (double)times});
}

/* Slices alternate between the two variants, and all but the last are full. */
static int count_plan(struct counter *counter, const struct plan *plan)
{
    size_t variant = plan->key.variant;
    int peers = 0;

    for (int i = 0; i < plan->step_count; i++)
        peers += plan->steps[i].operand_count + plan->steps[i].recipient_count;
    struct link **no_links = calloc(peers + 1, sizeof(struct link *));
    if (!no_links)
        return error_no_memory("the counts");
    counter->slicing =
        slicing_for_call(counter->job->shape, plan, counter->call, counter->block_layouts);
    int code = schedule_write(&counter->schedule, plan, no_links, counter->call,
                              counter->block_layouts, &counter->slicing);
    if (!code) {
        size_t last = counter->slicing.count - 1;

        count_slices(counter, plan, 0, (last + 1 - variant) / 2);
        count_slices(counter, plan, last, last % 2 == variant);
    }
    free(no_links);
    return code;
}

static int count_rank(struct counter *counter, const struct algorithm *algorithm, int vrank)
{
    const struct call *call = counter->call;
    const struct layout *layout = counter->job->layout;
    struct plan_key key = plan_key_for_call(call, layout, layout->rank_at[vrank]);
    size_t bytes = call_bytes(call, layout->size);

    do {
        struct plan plan;

        TRY(plan_build(algorithm, &key, &plan));
        int code = count_plan(counter, &plan);
        plan_free(&plan);
        TRY(code);
    } while (++key.variant < 2 && counter->slicing.count > 1);
    counter->of_rank[COUNT_COPIES] /= (double)MAX(bytes, 1);
    return 0;
}

/* ---- The job ---- */

static bool share_node(const struct place *place, const struct place *other)
{
    return place->numa_node == other->numa_node &&
           (place->numa_node >= 0 ||
            memcmp(place->domains, other->domains, sizeof(place->domains)) == 0);
}

/* Returns how many there are. */
static int find_nodes(struct counter *counter)
{
    const struct layout *layout = counter->job->layout;
    const struct level *hosts = &layout->levels[LEVEL_HOST];
    const struct place *places = counter->job->places;
    int nodes = 0;

    for (int vrank = 0; vrank < layout->size; vrank++) {
        int first = hosts->first[hosts->unit_of[vrank]];

        while (!share_node(&places[layout->rank_at[first]], &places[layout->rank_at[vrank]]))
            first++;
        counter->node_of[vrank] = first;
        nodes += first == vrank;
    }
    return nodes;
}

static int ranks_on_other_nodes(const struct counter *counter, int vrank)
{
    int ranks = 0;

    for (int peer = 0; peer < counter->job->layout->size; peer++)
        ranks += counter->node_of[peer] != counter->node_of[vrank];
    return ranks;
}

/* A block with one source and one destination crosses if those are apart. Any other must join all
 * the nodes; in an AllReduce once to be folded, and once to be spread. */
static double least_numa_bytes(const struct counter *counter, int nodes)
{
    const struct call *call = counter->call;
    const struct collective_traits *traits = &collective_traits[call->collective];
    const struct layout *layout = counter->job->layout;
    double bytes = (double)call_bytes(call, layout->size);
    int blocks = 0;

    if (traits->transposes)
        for (int vrank = 0; vrank < layout->size; vrank++)
            blocks += ranks_on_other_nodes(counter, vrank);
    else if (traits->rooted && traits->block_per_rank)
        blocks = ranks_on_other_nodes(counter, layout->vrank_of[call->root]);
    else
        return (call->collective == ALLREDUCE ? 2 : 1) * (nodes - 1) * bytes;
    return blocks * bytes / layout->size;
}

int counts_of_call(const struct counted_job *job, const struct algorithm *algorithm,
                   const struct call *call, struct call_counts *counts)
{
    int size = job->layout->size;
    int64_t lengths[MAX_RANKS];
    const struct block_layout block_layouts[] = {{.counts = lengths}, {.counts = lengths}};
    struct counter counter = {job, call, formats_of_call(call), block_layouts};
    int code = 0;

    for (int rank = 0; rank < size; rank++)
        lengths[rank] = call->count;
    *counts = (struct call_counts){.numa_nodes = find_nodes(&counter)};
    for (int vrank = 0; vrank < size && !code; vrank++) {
        code = count_rank(&counter, algorithm, vrank);
        for (enum rank_count count = 0; count < RANK_COUNTS; count++) {
            counts->most[count] = MAX(counts->most[count], counter.of_rank[count]);
            counts->mean[count] += counter.of_rank[count];
            counter.of_rank[count] = 0;
        }
    }
    for (enum rank_count count = 0; count < RANK_COUNTS; count++)
        counts->mean[count] /= size;
    counts->numa_bytes = counter.numa_bytes;
    counts->least_numa_bytes = least_numa_bytes(&counter, counts->numa_nodes);
    schedule_free(&counter.schedule);
    return code;
}
