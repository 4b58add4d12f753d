/* The language that algorithms are written in. An algorithm says which blocks move between which
 * ranks; the draft works out the buffers, and fuses what it can. */
#ifndef COLLECTIVES_PLAN_BUILDER_H
#define COLLECTIVES_PLAN_BUILDER_H

#include "base/arithmetic.h"
#include "collectives/plan/plan.h"

/* Consecutive blocks. A span that wraps round goes on with a second stretch. */
struct span {
    int first;
    int count;
    int second;
    int second_count;
};

#define SPAN(start, length) ((struct span){.first = (start), .count = (length)})

struct peers {
    int count;
    const int *positions;
};

#define PEERS(...)                                                                                 \
    ((struct peers){COUNT_OF(((const int[]){__VA_ARGS__})), (const int[]){__VA_ARGS__}})

struct move {
    struct span blocks; /* a move of no blocks is dropped */
    struct peers from;  /* folded in this order; SELF is what this rank holds */
    struct peers to;    /* SELF keeps the result */
    bool final;         /* the result is finished; always so in a collective that does not reduce */

    /* Both ends of a message must name the same form. These start as FORM_INPUT, but a fold gives
     * at least FORM_PARTIAL unless it names another, and what is final needs neither. */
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

struct draft {
    struct plan_key key;
    struct team everyone; /* member m is position m and owns block m */

    /* An algorithm may change these before its first move. */
    int blocks;       /* starts as the number of ranks, and cannot be more */
    int width;        /* the most blocks in any rank's message; starts as 1 */
    enum form widest; /* of any rank's unfinished messages; starts as the worst that it could be */

    int lists_used; /* setting this back gives up the lists made since */
};

#define MOVE(draft, ...) draft_move(draft, &(struct move){__VA_ARGS__})
void draft_move(struct draft *draft, const struct move *move);

/* Room for a list of up to one more than the number of ranks, valid until the plan is built. Each
 * rank's plan may ask for a few. */
int *draft_list(struct draft *draft);

/* A team's members in rank order, with SELF for this rank. */
struct peers team_all(struct draft *draft, const struct team *team);

/* The others, starting after this rank, so that not all ranks turn to the same one first. */
struct peers team_others(struct draft *draft, const struct team *team);

/* The position of the member `offset` places on. */
static inline int team_peer(const struct team *team, int offset)
{
    return team->members[wrap(team->self + offset, team->size)];
}

/* The blocks of `count` members, from the one `offset` places on. */
static inline struct span team_blocks(const struct team *team, int offset, int count)
{
    const int *bounds = team->bounds;
    int first = wrap(team->self + offset, team->size);
    int end = MIN(first + count, team->size);

    return (struct span){bounds[first], bounds[end] - bounds[first], bounds[0],
                         bounds[first + count - end] - bounds[0]};
}

static inline struct span draft_whole(const struct draft *draft)
{
    return SPAN(0, draft->blocks);
}

#endif
