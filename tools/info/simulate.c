/* The simulator's times, against size and number of hosts. */
#include "collectives/verify/simulator.h"
#include "commands.h"
#include "output.h"
#include "units.h"

struct result {
    size_t slices; /* 0 if this was not simulated */
    double seconds;
};

static void apply_flags(const struct flags *flags, struct simulator *simulator)
{
    struct price *price = &simulator->machine.prices[CLUSTER];

    price->latency = flags->latency == UNSET ? price->latency : flags->latency;
    price->overhead = flags->overhead == UNSET ? price->overhead : flags->overhead;
    simulator->bandwidth = flags->bandwidth ?: simulator->bandwidth;
    /* Without shared memory, a host's own ranks pay these prices too. */
    for (enum reach reach = GROUP; reach < CLUSTER && !simulator->machine.has_shm; reach++)
        simulator->machine.prices[reach].overhead = price->overhead;
}

/* A row is an algorithm with exact calls; after those comes one for compressed calls. */
enum { COMPRESSED_ROW = ALGORITHM_COUNT, ROWS };

static const struct algorithm *algorithm_of(int row)
{
    return row == COMPRESSED_ROW ? &hierarchical_algorithm : algorithms[row];
}

static struct job_call call_of(const struct job *job, int row, uint64_t size)
{
    struct job_call call = job_call(job, job->flags->collective, size);

    return row == COMPRESSED_ROW ? call : job_exact_call(job, &call);
}

/* A compressed call is shown beside the exact one. */
static bool is_wanted(const struct job *job, int row, const struct job_call *call)
{
    const struct flags *flags = job->flags;

    if (row == COMPRESSED_ROW && !call->call.compression)
        return false;
    return flags->every_algorithm
               ? selector_allows(&job->selector, algorithm_of(row), flags->collective)
               : algorithm_of(row) == (flags->algorithm ?: call->choice);
}

/* All sizes at once, as the plans take a while to build. */
static int simulate_sizes(const struct job *job, int row, struct simulator *simulator,
                          struct result *results)
{
    const struct flags *flags = job->flags;

    for (int i = 0; i < flags->sizes.count; i++) {
        struct job_call call = call_of(job, row, flags->sizes.at[i]);
        struct plan_key key = plan_key_for_call(&call.call, &job->layout, 0);

        if (!is_wanted(job, row, &call))
            continue;
        if (!simulator->plans[0])
            TRY(simulator_load(simulator, algorithm_of(row), &key));
        simulator->machine = machine_for_formats(&simulator->machine, &call.formats);
        results[i].slices = job_slice(job, &call, simulator->plans[0]).count;
        TRY(simulator_time(simulator, (double)call.bytes, results[i].slices, &results[i].seconds));
    }
    return 0;
}

static void show_result(const struct job *job, int row, uint64_t size, const struct result *result,
                        json_t *list)
{
    const struct machine *machine = &job->selector.machine;
    const struct algorithm *algorithm = algorithm_of(row);
    struct job_call call = job_call(job, job->flags->collective, size);
    bool chosen = call.call.compression ? row == COMPRESSED_ROW : algorithm == call.choice;
    const char *compression = options_compression_name(chosen ? call.call.compression : 0);

    output_text("%5d %6d %10s  %-13s %7zu %15s%s", machine->hosts, machine->ranks,
                units_size(call.bytes).text, algorithm->name, result->slices,
                units_time(result->seconds).text, chosen ? "  chosen" : "");
    output_text(row == COMPRESSED_ROW ? ", compressed to %s\n" : "\n", compression);
    json_array_append_new(list, json_pack("{si si sI ss ss sb sI sf}", "hosts", machine->hosts,
                                          "ranks", machine->ranks, "bytes", (json_int_t)call.bytes,
                                          "algorithm", algorithm->name, "compression", compression,
                                          "chosen", chosen, "slices", (json_int_t)result->slices,
                                          "simulated_seconds", result->seconds));
}

static int simulate_job(struct job *job, int ranks, json_t *list)
{
    const struct list *sizes = &job->flags->sizes;
    struct result results[ROWS][MAX_ITEMS] = {0};

    TRY(job_resize(job, ranks));
    for (int row = 0; row < ROWS; row++) {
        struct simulator simulator = simulator_for(&job->selector.machine);

        apply_flags(job->flags, &simulator);
        int code = simulate_sizes(job, row, &simulator, results[row]);
        simulator_unload(&simulator);
        TRY(code);
    }
    for (int size = 0; size < sizes->count; size++)
        for (int row = 0; row < ROWS; row++)
            if (results[row][size].slices)
                show_result(job, row, sizes->at[size], &results[row][size], list);
    return 0;
}

static void introduce(const struct job *job)
{
    const struct collective_traits *traits = &collective_traits[job->flags->collective];
    struct simulator simulator = simulator_for(&job->selector.machine);
    const struct price *price = &simulator.machine.prices[CLUSTER];

    apply_flags(job->flags, &simulator);
    output_text("Simulated %s; these are not measurements.\n"
                "Between hosts: latency %s, overhead %s, bandwidth %.4g Gbit/s\n",
                traits->title, units_time(price->latency).text, units_time(price->overhead).text,
                simulator.bandwidth * 8e-9);
    output_text("\n%5s %6s %10s  %-13s %7s %15s\n", "Hosts", "Ranks", "Size", "Algorithm", "Slices",
                "Simulated time");
    output_set("collective", json_string(traits->name));
    output_set("network",
               json_pack("{sf sf sf}", "latency_seconds", price->latency, "overhead_seconds",
                         price->overhead, "bytes_per_second", simulator.bandwidth));
}

int simulate_run(struct job *job)
{
    const struct flags *flags = job->flags;

    introduce(job);
    json_t *list = output_list("results");
    for (int i = 0; i < flags->hosts.count; i++)
        TRY(simulate_job(job, (int)flags->hosts.at[i] * flags->ranks_per_host, list));
    if (flags->hosts.count)
        return 0;
    for (int ranks = flags->ranks_per_host; ranks < flags->ranks; ranks *= 2)
        if (ranks > flags->root)
            TRY(simulate_job(job, ranks, list));
    return simulate_job(job, flags->ranks, list);
}
