/* Träff's circulant ReduceScatter, and its reverse for AllGather: ceil(log2 p) steps and n(p-1)/p
 * bytes a rank, for any p. AllReduce is one after the other.
 *
 * A rank looks after the blocks of the `reach` members from itself on. Each step hands the far half
 * of them to the member where that half starts, until only its own is left. */
#include "collectives/algorithms/phases.h"

static int reach_after(const struct team *team, int steps)
{
    return (team->size + (1 << steps) - 1) >> steps;
}

/* Nothing is ever folded into the far half of a member's blocks. */
static enum form form_beyond(int members, int near, enum form takes)
{
    return near >= members / 2 ? takes : FORM_PARTIAL;
}

void circulant_reduce_scatter(struct plan_builder *builder, const struct team *team,
                              enum form takes)
{
    for (int step = 0; step < log2_up(team->size); step++) {
        int near = reach_after(team, step + 1);
        int far = reach_after(team, step) - near;
        enum form form = form_beyond(team->size, near, takes);

        MOVE(builder, team_blocks(team, near, far), PEERS(SELF), PEERS(team_peer(team, near)),
             .gives = form);
        MOVE(builder, team_blocks(team, 0, far), PEERS(SELF, team_peer(team, -near)), PEERS(SELF),
             .final = near == 1, .takes = form);
    }
}

void circulant_all_gather(struct plan_builder *builder, const struct team *team)
{
    for (int step = log2_up(team->size) - 1; step >= 0; step--) {
        int near = reach_after(team, step + 1);
        int far = reach_after(team, step) - near;

        MOVE(builder, team_blocks(team, 0, far), PEERS(SELF), PEERS(team_peer(team, -near)),
             .final = true);
        MOVE(builder, team_blocks(team, near, far), PEERS(team_peer(team, near)), PEERS(SELF),
             .final = true);
    }
}

static void write_any(struct plan_builder *builder)
{
    builder->width = builder->everyone.size / 2;
    if (builder->key.collective != ALLGATHER)
        circulant_reduce_scatter(builder, &builder->everyone, FORM_INPUT);
    if (builder->key.collective != REDUCESCATTER)
        circulant_all_gather(builder, &builder->everyone);
}

double circulant_growth(const struct machine *machine, int members, enum form takes)
{
    double sent = 0;

    for (int reach = members, near; reach > 1; reach = near) {
        near = (reach + 1) / 2;
        sent += (reach - near) * machine->growth[form_beyond(members, near, takes)];
    }
    return sent / (members - 1);
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    struct machine loaded = cost_with_growth(machine, collective, FORM_PARTIAL,
                                             circulant_growth(machine, machine->ranks, FORM_INPUT));

    return (collective == ALLREDUCE ? 2 : 1) *
           cost_of_halving(&loaded, machine->reach, machine->ranks, machine->sharing, n);
}

const struct algorithm circulant_algorithm = {
    .name = "circulant",
    .write = {[ALLREDUCE] = write_any, [ALLGATHER] = write_any, [REDUCESCATTER] = write_any},
    .cost = cost,
};
