/* What the phases of tiers.c cost. The same ranks carry at every tier, so their work adds up. */
#include <math.h>

#include "collectives/algorithms/tiers.h"

#define SPAN_START 0.1e-6 /* for the prefetchers to find each rank's block in a slice */
#define IDLE_SLICES 0.4   /* lost where ranks that share cores wait for the slowest, at the end */

struct load {
    const struct machine *machine;
    double slices;
    double waits; /* for the latency of each phase, one after another */
    double busiest;
    double on_network; /* of the busiest's time; the rest overlaps with other slices' */
    double queueing;   /* for a host's network link, which its carriers share */
    double mean;
    double on_link;         /* the bytes that the busiest host's link carries one way */
    bool leader_has_staged; /* it gives its result to all its teams at once */

    /* At the tier that has been reached. */
    const struct machine_tier *tier;
    double shares_below;
    double bytes; /* that a member has */
};

/* What one end spends on a part of what a member has, over all slices. */
static double work(const struct load *load, double part)
{
    const struct price *price = &load->machine->prices[load->tier->reach];

    return load->slices * price->overhead + part * load->bytes * price->per_byte;
}

/* What a member spends on being run again after it has waited, over all slices. */
static double turns(const struct load *load)
{
    return ceil(load->slices / load->machine->lanes) * load->machine->turn;
}

/* `mean` is over the tier's members. */
static void add_work(struct load *load, double busiest, double mean)
{
    load->busiest += busiest;
    load->mean += mean * load->tier->members * load->shares_below / load->machine->ranks;
}

/* The busiest member's time goes on messages of this part, of which `one_way` go the same way. */
static void add(struct load *load, double hops, double part, double one_way, double busiest,
                double mean)
{
    load->waits += hops * load->machine->prices[load->tier->reach].latency;
    add_work(load, busiest, mean);
    if (load->tier->reach != CLUSTER)
        return;
    load->on_link += load->shares_below * one_way * part * load->bytes;
    load->on_network += busiest;
    /* The other carriers' bytes, without their overheads. */
    load->queueing += (load->shares_below - 1) * busiest * (1 - work(load, 0) / work(load, part));
}

/* Each member gives each carrier a message of this part. */
static void add_dealing(struct load *load, double shares, double part)
{
    double size = load->tier->largest;
    double each = work(load, part);

    add(load, 1, part, size - 1, (shares + size - 2) * each,
        shares * (2 * (size - 1) * each + turns(load)) / size);
}

/* Each carrier gives all the others the same. In shared memory that is written once. */
static void add_spreading(struct load *load, double shares, double part)
{
    double size = load->tier->largest;
    double each = work(load, part);
    bool once = load->tier->reach != CLUSTER && load->machine->has_shm;
    double sending = each + (size - 2) * (once ? work(load, 0) : each);
    bool is_leader = once && shares == 1;
    double saved = is_leader && load->leader_has_staged ? each - work(load, 0) : 0;

    load->leader_has_staged |= is_leader;
    add(load, 1, part, size - 1, sending - saved + (shares - 1) * each,
        shares * (sending + (size - 1) * each) / size + turns(load));
}

static double growth_at(const struct load *load)
{
    int height = (int)(load->tier - load->machine->tiers);

    return load->machine->growth[form_entering_tier(height, load->tier->reach == CLUSTER)];
}

static bool has_narrow_sums(const struct machine *machine)
{
    return machine->growth[FORM_HOST_SUM] < machine->growth[FORM_PARTIAL];
}

static void add_cutting_top(struct load *load, bool reduces, bool spreads)
{
    const struct machine *machine = load->machine;
    int size = load->tier->largest;
    int steps = log2_up(size);
    enum form takes = form_entering_tier(machine->tier_count - 1, true);

    if (top_is_mesh(size, has_narrow_sums(machine))) {
        if (reduces)
            add_dealing(load, size, growth_at(load) / size);
        if (spreads)
            add_spreading(load, size, 1.0 / size);
        return;
    }
    for (int pass = !reduces; pass <= spreads; pass++) {
        double growth = pass ? 1 : circulant_growth(machine, size, takes);
        double part = growth * (size - 1) / size / steps;
        double each = 2 * steps * work(load, part);

        add(load, steps, part, steps, each, each);
    }
}

/* Each part that travels is compressed at one end, and read back at the other. */
static void add_compressing_top(struct load *load, enum collective collective)
{
    double size = load->tier->largest;
    double owners = collective == REDUCE ? size - 1 : size;
    double part = load->machine->growth[FORM_COMPRESSED] / owners;
    double codings = 2 * (size - 1) / owners + (collective == ALLREDUCE ? 1 + 1 / size : 0);
    double coding = codings * load->bytes * load->machine->codec_per_byte;

    add_dealing(load, size, part);
    if (collective == ALLREDUCE)
        add_spreading(load, size, part);
    add_work(load, coding, coding);
}

static void add_whole_exchange(struct load *load)
{
    int size = load->tier->largest;
    int steps = doubling_steps(size);
    enum form takes = form_entering_tier(load->machine->tier_count - 1, true);

    if (load->tier->reach != CLUSTER) {
        add_spreading(load, size, growth_at(load));
        return;
    }
    double growth = doubling_growth(load->machine, size, takes);
    double each = 2 * steps * work(load, growth);
    add(load, steps, growth, steps, each, each);
}

/* The first slice passes every hop before the rest can follow at the busiest member's pace. */
static void add_rooted_top(struct load *load, bool reduces, bool is_chain)
{
    int size = load->tier->largest;
    int depth = is_chain ? size - 1 : log2_up(size);
    double growth = !reduces ? 1 : size > 2 ? load->machine->growth[FORM_PARTIAL] : growth_at(load);
    double each = work(load, growth);

    if (load->tier->reach == CLUSTER)
        add(load, depth, growth, is_chain ? 1 : depth,
            (is_chain ? 2 : depth + 1) * each + 2 * (depth - 1) * each / load->slices, 2 * each);
    else if (reduces)
        add_dealing(load, 1, growth_at(load));
    else
        add_spreading(load, 1, 1);
}

/* The lowest tier's messages must fit their links and the pool, and the top tier's their links. */
static double count_slices(const struct machine *machine, int max_shares, bool top_cuts, double n)
{
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    bool is_mesh = machine->codec_per_byte || top_is_mesh(top->largest, has_narrow_sums(machine));
    double cuts = !top_cuts ? 1 : is_mesh ? top->largest : 2;
    double shares = machine->tier_count > 1 ? MIN(machine->tiers->smallest, max_shares) : cuts;
    double slice = MIN(machine->shm_bytes * shares, machine->pool_bytes ?: INFINITY);
    double remote = machine->fabric_bytes / machine->growth[FORM_COMPRESSED] *
                    (machine->tier_count > 1 ? shares * cuts : cuts);

    slice = machine->codec_per_byte && machine->tier_count == 1 ? remote : MIN(slice, remote);
    return MAX(1, ceil(n / slice));
}

double tiers_cost(const struct machine *machine, enum collective collective, double n,
                  int max_shares, bool is_chain)
{
    const struct collective_traits *traits = &collective_traits[collective];
    const struct machine_tier *top = &machine->tiers[machine->tier_count - 1];
    bool spreads = traits->output == EVERY_BLOCK;
    bool top_cuts =
        traits->block_per_rank || (max_shares > 1 && !traits->rooted) || machine->codec_per_byte;
    struct load load = {machine, count_slices(machine, max_shares, top_cuts, n), .shares_below = 1,
                        .bytes = n};

    /* One team on one host runs the very plan of a flat algorithm. */
    if (machine->tier_count == 1 && machine->hosts == 1)
        return (top_cuts ? mesh_algorithm : oneshot_algorithm).cost(machine, collective, n);
    for (load.tier = machine->tiers; load.tier < top; load.tier++) {
        double shares = MIN(load.tier->smallest, floor(max_shares / load.shares_below));

        if (traits->reduces)
            add_dealing(&load, shares, growth_at(&load) / shares);
        if (spreads)
            add_spreading(&load, shares, 1 / shares);
        if (traits->block_per_rank && shares < load.tier->largest)
            add_dealing(&load, 1, 1.0 / load.tier->members);
        if (collective == REDUCE && shares > 1)
            add(&load, 1, 1 / shares, 0, (shares - 1) * work(&load, 1 / shares), 0);
        load.shares_below *= shares;
        load.bytes /= shares;
    }
    if (machine->codec_per_byte)
        add_compressing_top(&load, collective);
    else if (traits->rooted && traits->block_per_rank)
        add_dealing(&load, 1, 1.0 / top->largest);
    else if (traits->rooted)
        add_rooted_top(&load, traits->reduces, is_chain);
    else if (top_cuts)
        add_cutting_top(&load, traits->reduces, spreads);
    else
        add_whole_exchange(&load);
    double spans = traits->block_per_rank ? load.slices * machine->ranks * SPAN_START *
                                                MIN(1, n / load.slices / machine->ranks / KIB)
                                          : 0;
    double alone = MAX(load.busiest + spans, load.queueing + load.on_network +
                                                 (load.busiest - load.on_network) / load.slices);
    double shared = machine->crowding * (load.mean * (1 + IDLE_SLICES / load.slices) + spans);

    /* A flow from or to a root waits once. Otherwise each lane waits for every slice. */
    return load.waits * (traits->rooted ? 1 : ceil(load.slices / machine->lanes)) +
           MAX(MAX(alone, load.on_link / machine->bandwidth), machine->crowding > 1 ? shared : 0);
}
