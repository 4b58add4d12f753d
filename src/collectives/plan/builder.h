/* This is the language that algorithms are written in. An algorithm says which blocks move between
 * which ranks; the builder works out the buffers, and fuses what it can. */
#ifndef COLLECTIVES_PLAN_BUILDER_H
#define COLLECTIVES_PLAN_BUILDER_H

#include "base/arithmetic.h"
#include "collectives/plan/plan.h"

/* Consecutive blocks. A range that wraps round goes on with a second part. */
struct block_range {
    int first;
    int count;
    int second;
    int second_count;
};

#define RANGE(start, length) ((struct block_range){.first = (start), .count = (length)})

struct peers {
    int count;
    const int *vranks;
};

#define PEERS(...)                                                                                 \
    ((struct peers){COUNT_OF(((const int[]){__VA_ARGS__})), (const int[]){__VA_ARGS__}})

struct move {
    struct block_range blocks; /* a move of no blocks is dropped */
    struct peers from;         /* folded in this order; SELF is what this rank holds */
    struct peers to;           /* SELF keeps the result */
    bool final; /* the result is finished; always so in a collective that does not reduce */

    /* Both ends of a message must name the same form. These start as FORM_INPUT, but a fold gives
     * at least FORM_PARTIAL unless it names another, and what is final needs neither,
     * unless it is made from a compressed sum. */
    enum form takes; /* from peers */
    enum form gives;
    unsigned inputs; /* a bit for each of `from` that sends its input, whatever `takes` says */
};

/* Ranks that act together. Member m owns blocks bounds[m] to bounds[m + 1] - 1. */
struct team {
    int size;
    int self; /* this rank's number among the members */
    const int *members;
    const int *bounds;
};

struct plan_builder {
    struct plan_key key;
    struct team everyone; /* member m is virtual rank m and owns block m */

    /* An algorithm may change these before its first move. */
    int blocks;       /* starts as the number of ranks, and cannot be more */
    int width;        /* the most blocks in any rank's message; starts as 1 */
    int remote_width; /* the same between hosts, if that is less */
    int staged;       /* as in the plan; a few times the width, unless this is more */
    const int *order; /* if not null, moves name the blocks by their index in this list */
    enum form widest; /* of any rank's unfinished messages; starts as the worst that it could be */

    int lists_used; /* setting this back gives up the lists made since */
};

#define MOVE(builder, ...) builder_move(builder, &(struct move){__VA_ARGS__})
void builder_move(struct plan_builder *builder, const struct move *move);

/* Room for a list of up to one more than the number of ranks, valid until the plan is built. Each
 * rank's plan may ask for a few. */
int *builder_list(struct plan_builder *builder);

/* A team's members in rank order, with SELF for this rank. */
struct peers team_all(struct plan_builder *builder, const struct team *team);

/* The others, starting after this rank, so that not all ranks turn to the same one first. */
struct peers team_others(struct plan_builder *builder, const struct team *team);

/* The virtual rank of the member `offset` places on. */
static inline int team_peer(const struct team *team, int offset)
{
    return team->members[wrap(team->self + offset, team->size)];
}

/* The blocks of `count` members, from the one `offset` places on. */
static inline struct block_range team_blocks(const struct team *team, int offset, int count)
{
    const int *bounds = team->bounds;
    int first = wrap(team->self + offset, team->size);
    int end = MIN(first + count, team->size);

    return (struct block_range){bounds[first], bounds[end] - bounds[first], bounds[0],
                                bounds[first + count - end] - bounds[0]};
}

static inline struct block_range builder_whole(const struct plan_builder *builder)
{
    return RANGE(0, builder->blocks);
}

#endif
