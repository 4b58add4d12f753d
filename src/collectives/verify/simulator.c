#include "collectives/verify/simulator.h"

#include <stdlib.h>

#include "collectives/verify/walk.h"

/* A round is a slice on every lane. */
enum { MIN_ROUNDS = 2, MAX_ROUNDS = 256 };

struct rank {
    double free_at;
    double lane_free_at[MAX_LANES];
    int group;
    int host;
};

/* Each is a queue, given by the time at which it will have done all that it has been asked. */
struct host {
    double cores;
    double outward;
    double inward;
};

struct timing {
    const struct simulator *simulator;
    double block_bytes; /* in one slice */
    double core_share;  /* how much of a host's cores one is */
    int lanes;
    struct rank *ranks;
    struct host *hosts;
    double round_ends[MAX_ROUNDS];
};

/* A slot holds the time at which its message arrives, or at which it may be filled again. */
static double ready_time(void *context, const struct turn *turn)
{
    const struct timing *timing = context;
    double time = timing->ranks[turn->plan->key.self].lane_free_at[turn->lane];

    for (int i = 0; i < turn->step->operand_count; i++)
        if (turn->received[i])
            time = MAX(time, *(double *)turn->received[i]);
    for (int i = 0; i < turn->step->recipient_count; i++)
        time = MAX(time, *(double *)turn->sent[i]);
    return time;
}

static enum reach reach_between(const struct rank *rank, const struct rank *peer)
{
    return rank->host != peer->host ? CLUSTER : rank->group != peer->group ? HOST : GROUP;
}

/* How many of a step's operands and result are compressed. */
static int codings_of(const struct step *step)
{
    int read = step->operand_count > 1 ? step->operand_count - 1 : 1;

    return (step->takes == FORM_COMPRESSED ? read : 0) +
           (step_result_form(step) == FORM_COMPRESSED);
}

/* In shared memory, data for several peers is written only once. A step without peers is a copy. */
static double work_of(const struct timing *timing, const struct turn *turn, double bytes)
{
    const struct machine *machine = &timing->simulator->machine;
    const struct step *step = turn->step;
    const struct rank *rank = &timing->ranks[turn->plan->key.self];
    const int16_t *peers = step_operands(turn->plan, step);
    bool written = false;
    double work = 0;

    for (int i = 0; i < step->operand_count + step->recipient_count; i++) {
        if (peers[i] == SELF)
            continue;
        enum reach reach = reach_between(rank, &timing->ranks[peers[i]]);
        bool to_shm = i >= step->operand_count && reach != CLUSTER && machine->has_shm;
        enum form form =
            i < step->operand_count ? step_operand_form(step, i) : step_result_form(step);

        work += machine->prices[reach].overhead;
        work +=
            to_shm && written ? 0 : bytes * machine->growth[form] * machine->prices[reach].per_byte;
        written |= to_shm;
    }
    return (work ?: bytes * machine->prices[GROUP].per_byte) +
           codings_of(step) * bytes * machine->codec_per_byte;
}

/* Steps come in the order of `now`, so a queue is never idle while it has something to do. */
static double enqueue(double *queue, double now, double duration)
{
    *queue = MAX(*queue, now) + duration;
    return *queue;
}

static int run_step(void *context, const struct turn *turn)
{
    struct timing *timing = context;
    const struct price *prices = timing->simulator->machine.prices;
    const struct step *step = turn->step;
    struct rank *rank = &timing->ranks[turn->plan->key.self];
    struct host *host = &timing->hosts[rank->host];
    double now = ready_time(timing, turn);
    double bytes = step_width(turn->plan, step) * timing->block_bytes;
    double work = work_of(timing, turn, bytes);
    double end = enqueue(&rank->free_at, now, work);

    if (timing->simulator->machine.crowding > 1) {
        double served = enqueue(&host->cores, now, work * timing->core_share);

        end = MAX(end, served);
    }
    rank->lane_free_at[turn->lane] = end;
    for (int i = 0; i < step->operand_count; i++) {
        int sender = step_operands(turn->plan, step)[i];

        if (sender != SELF)
            *(double *)turn->received[i] =
                end + prices[reach_between(rank, &timing->ranks[sender])].latency;
    }
    for (int i = 0; i < step->recipient_count; i++) {
        const struct rank *peer = &timing->ranks[step_recipients(turn->plan, step)[i]];
        double sent = end;

        if (peer->host != rank->host) {
            double duration = bytes * timing->simulator->machine.growth[step_result_form(step)] /
                              timing->simulator->bandwidth;
            double left = enqueue(&host->outward, now, duration);
            double entered = enqueue(&timing->hosts[peer->host].inward, now, duration);

            sent = MAX(sent, MAX(left, entered));
        }
        *(double *)turn->sent[i] = sent + prices[reach_between(rank, peer)].latency;
    }

    double *round_end = &timing->round_ends[turn->slice / timing->lanes];
    *round_end = MAX(*round_end, end);
    return 0;
}

static int affordable_rounds(const struct simulator *simulator)
{
    double steps = 1;

    for (int vrank = 0; vrank < simulator->machine.ranks; vrank++)
        steps += simulator->plans[0][vrank].step_count * simulator->machine.lanes;
    return (int)CLAMP(simulator->max_steps / steps, MIN_ROUNDS, MAX_ROUNDS);
}

static int time_slices(struct timing *timing, size_t slices, double *seconds)
{
    const struct simulator *simulator = timing->simulator;
    const struct layout *layout = simulator->plans[0]->key.layout;
    int rounds = affordable_rounds(simulator);
    struct walk walk = {.lanes = timing->lanes,
                        .slices = (int)MIN(slices, (size_t)rounds * timing->lanes),
                        .slot_bytes = sizeof(double),
                        .context = timing,
                        .run_step = run_step,
                        .ready_time = ready_time};

    for (int lane = 0; lane < walk.lanes; lane++)
        walk.plans[lane] = simulator->plans[lane % 2] ?: simulator->plans[0];
    for (int vrank = 0; vrank < layout->size; vrank++) {
        timing->ranks[vrank].group = layout->levels[layout->group_level].unit_of[vrank];
        timing->ranks[vrank].host = layout->levels[LEVEL_HOST].unit_of[vrank];
    }
    TRY(walk_run(&walk));

    *seconds = 0;
    for (int round = 0; round < rounds; round++)
        *seconds = MAX(*seconds, timing->round_ends[round]);
    /* The pace is that of the later rounds, when the pipeline is full. */
    int later = rounds / 2;
    double pace = (*seconds - timing->round_ends[rounds - later - 1]) / (later * walk.lanes);
    *seconds += pace * (double)(slices - walk.slices);
    return 0;
}

int simulator_time(const struct simulator *simulator, double bytes, size_t slices, double *seconds)
{
    const struct machine *machine = &simulator->machine;
    struct timing timing = {.simulator = simulator,
                            .block_bytes = bytes / simulator->plans[0]->blocks / (double)slices,
                            .core_share = machine->crowding / machine->sharing,
                            .lanes = (int)MIN(slices, (size_t)machine->lanes),
                            .ranks = calloc(machine->ranks, sizeof(struct rank)),
                            .hosts = calloc(machine->hosts, sizeof(struct host))};
    int code = timing.ranks && timing.hosts ? time_slices(&timing, slices, seconds)
                                            : error_no_memory("the simulator");

    free(timing.ranks);
    free(timing.hosts);
    return code;
}

struct simulator simulator_for(const struct machine *machine)
{
    return (struct simulator){
        .machine = *machine, .bandwidth = machine->bandwidth, .max_steps = 2e6};
}

int simulator_load(struct simulator *simulator, const struct algorithm *algorithm,
                   const struct plan_key *key)
{
    struct plan_key variant = *key;
    bool same;

    variant.variant = 0;
    TRY(walk_build_plans(algorithm, &variant, &simulator->plans[0]));
    variant.variant = 1;
    TRY(walk_compare_plans(algorithm, &variant, simulator->plans[0], &same));
    return same ? 0 : walk_build_plans(algorithm, &variant, &simulator->plans[1]);
}

void simulator_unload(struct simulator *simulator)
{
    for (int variant = 0; variant < COUNT_OF(simulator->plans); variant++) {
        walk_free_plans(simulator->plans[variant], simulator->machine.ranks);
        simulator->plans[variant] = NULL;
    }
}
