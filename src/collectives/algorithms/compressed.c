/* These phases reduce between hosts in FORM_COMPRESSED. Every compression loses precision, so a sum
 * goes straight to the host that owns its block, and the owner's straight to those that want it:
 *
 *     host's sum --compressed--> owner adds them up --compressed--> finished by each recipient
 *
 * With h hosts, an AllReduce sends 2(h-1)/h of the compressed data out of each, and a Reduce at
 * most all of it once. */
#include "collectives/algorithms/phases.h"

/* The owner too makes its result from what it sent, so that all hold the same bits. */
void compressed_all_reduce(struct plan_builder *builder, const struct team *team)
{
    mesh_reduce_scatter(builder, team, FORM_COMPRESSED, FORM_COMPRESSED);
    MOVE(builder, team_blocks(team, 0, 1), PEERS(SELF), team_others(builder, team),
         .gives = FORM_COMPRESSED);
    for (int offset = 0; offset > -team->size; offset--)
        MOVE(builder, team_blocks(team, offset, 1), PEERS(offset ? team_peer(team, offset) : SELF),
             PEERS(SELF), .final = true, .takes = FORM_COMPRESSED);
}

/* If the root owned a block as well, its link would carry that block once from every host. */
void compressed_reduce(struct plan_builder *builder, const struct team *team)
{
    struct team owners = {team->size - 1, team->self - 1, team->members + 1, team->bounds};

    if (team->self) {
        mesh_deal(builder, &owners, FORM_COMPRESSED);
        MOVE(builder, team_blocks(&owners, 0, 1), team_all(builder, &owners),
             PEERS(team->members[0]), .takes = FORM_COMPRESSED, .gives = FORM_COMPRESSED);
        return;
    }
    for (int offset = 1; offset < team->size; offset++)
        MOVE(builder, team_blocks(team, offset - 1, 1), PEERS(SELF, team_peer(team, offset)),
             PEERS(SELF), .final = true, .takes = FORM_COMPRESSED);
}
