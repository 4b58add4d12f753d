#include "collectives/select/cost.h"

#include <math.h>

/* Shared memory on a server of about 2022, and TCP. Only their proportions matter; a tuning file
 * corrects the choices where a machine differs. */
static const struct price usual_prices[REACH_COUNT] = {
    [GROUP] = {.latency = 0.15e-6, .overhead = 0.03e-6, .per_byte = 0.04e-9},
    [HOST] = {.latency = 0.3e-6, .overhead = 0.05e-6, .per_byte = 0.06e-9},
    [CLUSTER] = {.latency = 5e-6, .overhead = 3e-6, .per_byte = 0.15e-9},
};

#define CONTEXT_SWITCH 1.5e-6
#define CODEC_PER_ELEMENT 0.3e-9
#define COLD_LINK 0.04e-6
#define LEADERS_BURDEN 0.4 /* of the time after the first slice; fitted to the simulator */

static struct machine_tier measure_tier(const struct layout *layout, const struct level *inner)
{
    const struct level *outer = inner + 1;
    struct machine_tier tier = {.members = inner->units,
                                .smallest = level_fewest_members(inner, outer),
                                .largest = level_most_members(inner, outer)};

    tier.reach = outer->units >= layout->levels[layout->group_level].units ? GROUP
                 : outer->units >= layout->levels[LEVEL_HOST].units        ? HOST
                                                                           : CLUSTER;
    return tier;
}

struct machine machine_describe(const struct layout *layout, const struct transport_shape *shape,
                                double crowding)
{
    const struct level *hosts = &layout->levels[LEVEL_HOST];
    struct machine machine = {
        .ranks = layout->size,
        .hosts = hosts->units,
        .sharing = level_most_members(&layout->levels[LEVEL_RANK], hosts),
        .group_size =
            level_most_members(&layout->levels[LEVEL_RANK], &layout->levels[layout->group_level]),
        .crowding = MAX(crowding, 1),
        .tier_count = layout->tier_count,
        .message_bytes = (double)transport_message_bytes(shape),
        .shm_bytes = (double)shape->shm_bytes,
        .fabric_bytes = (double)shape->fabric_bytes,
        .pool_bytes = (double)shape->pool_bytes,
        .lanes = shape->lanes,
        .has_shm = shape->max_local_ranks > 1,
        .bandwidth = 1 / usual_prices[CLUSTER].per_byte,
        .growth = {1, 1, 1, 1, 1}};

    /* Where ranks take turns on the cores, a message waits for its receiver's turn, and a link's
     * state has left the caches by then. */
    for (enum reach reach = GROUP; reach < REACH_COUNT; reach++) {
        machine.prices[reach] = usual_prices[machine.has_shm ? reach : CLUSTER];
        machine.prices[reach].latency += (machine.crowding - 1) * CONTEXT_SWITCH;
        machine.prices[reach].overhead += (1 - 1 / machine.crowding) * COLD_LINK;
    }
    machine.turn = (1 - 1 / machine.crowding) * CONTEXT_SWITCH;
    for (int index = 0; index < machine.tier_count; index++) {
        machine.tiers[index] = measure_tier(layout, &layout->tiers[index]);
        machine.reach = machine.tiers[index].reach;
        machine.host_reach = machine.reach == CLUSTER ? machine.host_reach : machine.reach;
    }
    return machine;
}

struct machine machine_for_formats(const struct machine *machine, const struct formats *formats)
{
    struct machine fitted = *machine;

    for (enum form form = 0; form < FORM_COUNT; form++)
        fitted.growth[form] = (double)format_bytes(formats->of[form], FORMAT_TILE) /
                              (double)format_bytes(formats->of[FORM_INPUT], FORMAT_TILE);
    fitted.codec_per_byte = fitted.growth[FORM_COMPRESSED] < 1
                                ? CODEC_PER_ELEMENT / formats->of[FORM_INPUT].element_bytes
                                : 0;
    return fitted;
}

struct machine cost_with_growth(const struct machine *machine, enum collective collective,
                                enum form widest, double growth)
{
    struct machine loaded = *machine;
    double mean_growth = collective == ALLREDUCE ? (growth + 1) / 2 : growth;

    if (machine->ranks > 2)
        loaded.message_bytes /= machine->growth[widest];
    for (enum reach reach = GROUP; reach < REACH_COUNT; reach++)
        loaded.prices[reach].per_byte *= mean_growth;
    loaded.bandwidth /= mean_growth;
    return loaded;
}

static double messages_for(const struct machine *machine, double bytes)
{
    return MAX(1, ceil(bytes / machine->message_bytes));
}

/* What one end spends. */
static double work(const struct machine *machine, enum reach reach, double sharers, double bytes)
{
    const struct price *price = &machine->prices[reach];

    return messages_for(machine, bytes) * price->overhead +
           bytes * price->per_byte * (reach == CLUSTER ? sharers : 1);
}

/* The time of work during which a host's link carries `bytes` one way, if it goes that far. */
static double within_link(const struct machine *machine, enum reach reach, double bytes,
                          double time)
{
    return reach == CLUSTER ? MAX(time, bytes / machine->bandwidth) : time;
}

double cost_of_waiting(const struct machine *machine, enum reach reach, double bytes)
{
    return machine->prices[reach].latency * ceil(messages_for(machine, bytes) / machine->lanes);
}

static double turns(const struct machine *machine, double bytes)
{
    return machine->turn * ceil(messages_for(machine, bytes) / machine->lanes);
}

/* In shared memory, data for several peers is written only once. */
static double sending_locally(const struct machine *machine, enum reach reach, double peers,
                              double bytes, bool alike)
{
    bool once = alike && peers > 1 && machine->has_shm;

    return once ? work(machine, reach, 1, bytes) + (peers - 1) * work(machine, reach, 1, 0)
                : peers * work(machine, reach, 1, bytes);
}

double cost_of_round(const struct machine *machine, enum reach reach, double sharers, double bytes)
{
    double busy = turns(machine, bytes) + 2 * work(machine, reach, sharers, bytes);

    return cost_of_waiting(machine, reach, bytes) +
           within_link(machine, reach, sharers * bytes, machine->crowding * busy);
}

double cost_of_exchange(const struct machine *machine, double bytes, bool alike)
{
    double local = machine->sharing - 1;
    double remote = machine->ranks - machine->sharing;
    double busy = turns(machine, bytes) +
                  sending_locally(machine, machine->host_reach, local, bytes, alike) +
                  local * work(machine, machine->host_reach, 1, bytes) +
                  2 * remote * work(machine, CLUSTER, machine->sharing, bytes);

    return cost_of_waiting(machine, machine->reach, bytes) +
           within_link(machine, machine->reach, remote * machine->sharing * bytes,
                       machine->crowding * busy);
}

double cost_saved_by_fusing(const struct machine *machine, double bytes)
{
    return machine->has_shm
               ? machine->crowding * bytes * machine->prices[machine->host_reach].per_byte
               : 0;
}

/* Uneven work takes as long as the busiest rank, or as long as the cores need for all of it. */
static double uneven(const struct machine *machine, double busiest, double average)
{
    return MAX(busiest, machine->crowding * average);
}

double cost_of_fan(const struct machine *machine, double bytes, bool outward)
{
    double sending =
        sending_locally(machine, machine->host_reach, machine->sharing - 1, bytes, outward) +
        (machine->ranks - machine->sharing) * work(machine, CLUSTER, 1, bytes);
    double receiving = work(machine, machine->reach, 1, bytes);
    double mean = (sending + (machine->ranks - 1) * receiving) / machine->ranks;

    return cost_of_waiting(machine, machine->reach, bytes) +
           work(machine, machine->reach, 1, MIN(bytes, machine->message_bytes)) +
           within_link(machine, machine->reach, (machine->ranks - machine->sharing) * bytes,
                       uneven(machine, sending, mean));
}

static int depth_of(int members, int children)
{
    return children == 1 ? members - 1 : log2_up(members);
}

double cost_of_flow(const struct machine *machine, int children, double bytes)
{
    double slice = MIN(bytes, machine->message_bytes);
    int far = depth_of(machine->hosts, children);
    int near = depth_of(children == 1 ? machine->ranks - far : machine->sharing, children);
    double rest = work(machine, machine->reach, 1, bytes) - work(machine, machine->reach, 1, slice);
    double hops = 0;

    for (int reach = 0; reach < 2; reach++) {
        enum reach how = reach ? CLUSTER : machine->host_reach;

        hops += (reach ? far : near) * (cost_of_waiting(machine, how, slice) +
                                        (1 + children) * work(machine, how, 1, slice));
    }
    /* Where cores are shared, every slice of every rank queues for one. */
    double queueing = (machine->crowding - 1) *
                      (turns(machine, bytes) + 2 * work(machine, machine->reach, 1, bytes));
    double on_link = MIN(children, machine->hosts - 1) * (bytes + (far - 1) * slice);

    return cost_of_waiting(machine, machine->reach, bytes) -
           cost_of_waiting(machine, machine->reach, slice) +
           within_link(machine, machine->reach, on_link, hops + 2 * rest + queueing);
}

double cost_of_leading(const struct machine *machine, double bytes)
{
    if (machine->hosts <= 2 || machine->sharing == 1)
        return 0;
    return LEADERS_BURDEN * (cost_of_flow(machine, 2, bytes) -
                             cost_of_flow(machine, 2, MIN(bytes, machine->message_bytes)));
}

double cost_of_halving(const struct machine *machine, enum reach reach, int members, double sharers,
                       double bytes)
{
    double widest = bytes * (members / 2) / members; // NOLINT(bugprone-integer-division)
    double slices = messages_for(machine, widest);
    double passes = reach == CLUSTER ? 2 : 3; /* within a host, those through scratch count too */
    double time = 0;

    for (int left = members; left > 1; left = (left + 1) / 2) {
        int sent = left / 2;

        time += cost_of_waiting(machine, reach, widest) +
                machine->crowding * turns(machine, widest) +
                within_link(machine, reach, sharers * bytes * sent / members,
                            passes * machine->crowding * slices *
                                work(machine, reach, sharers, bytes * sent / members / slices));
    }
    return time;
}

double cost_of_contention(const struct machine *machine)
{
    double contenders = MAX(machine->sharing / (1.5 * MAX_TEAM),
                            machine->host_reach == HOST ? machine->group_size : 1);

    return MAX(1, contenders / machine->crowding);
}

double cost_of_wide_folds(const struct machine *machine)
{
    return machine->sharing > 2 * MAX_TEAM ? 1.6 : machine->sharing > MAX_TEAM ? 1.3 : 1;
}
