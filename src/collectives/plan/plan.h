/* A plan is one rank's part in a collective: a list of one kind of step. A step folds its operands
 * in order, keeps the result, and delivers it to peers; any part may be missing.
 *
 * Plans count blocks, not bytes, give forms, not formats, and name ranks by their virtual rank:
 * their place in the topology order. */
#ifndef COLLECTIVES_PLAN_PLAN_H
#define COLLECTIVES_PLAN_PLAN_H

#include <stdint.h>

#include "collectives/collective.h"
#include "collectives/plan/form.h"
#include "topology/layout.h"

/* As an operand, what this rank holds of the blocks. */
enum { SELF = -1 };

/* Consecutive blocks that this rank reads from one buffer and keeps in one buffer. */
struct run {
    uint16_t block;
    uint16_t count;
    uint16_t scratch; /* the first block's index there */
    uint8_t source;   /* enum buffer */
    uint8_t target : 4;
    uint8_t form : 4; /* in which the source holds them */
};

/* A peer may read this rank's copy of a result at its leisure only if no later step overwrites it
 * without first hearing from that peer. */
enum lending { LEND_NEVER, LEND_OUT_OF_PLACE, LEND_ALWAYS };

enum { MAX_MARKED_INPUTS = 16 };

struct step {
    uint32_t peers; /* index in the plan's: the operands, then the recipients */
    uint32_t runs;  /* index in the plan's; a message holds them one after another */
    uint16_t operand_count;
    uint16_t recipient_count;
    uint16_t run_count;
    int16_t own;     /* the index of SELF among the operands, or -1 */
    uint16_t inputs; /* a bit for each operand that arrives as FORM_INPUT, whatever `takes` says */
    uint8_t lending;
    uint8_t takes : 3; /* the form of the peers' operands */
    uint8_t gives : 3; /* the form of the result, unless it is final */
    bool final : 1;    /* the result is finished */
    bool may_push : 1; /* every recipient just keeps the result in its output */
};

/* Everything that a plan depends on, besides the algorithm. */
struct plan_key {
    enum collective collective;
    const struct layout *layout;
    int self;
    int root;    /* 0 if there is none */
    int variant; /* 0 or 1: slices alternate, and an algorithm may route them differently */
    bool narrow_host_sums; /* they are smaller than other partial results */
    bool compresses;       /* what crosses between hosts has FORM_COMPRESSED */
};

/* For variant 0 of one rank's plan. */
struct plan_key plan_key_for_call(const struct call *call, const struct layout *layout, int rank);

struct plan {
    struct plan_key key;
    int blocks;       /* these five are the same on every rank */
    int width;        /* no message has more blocks */
    int remote_width; /* nor has one that may cross the fabric more than this */
    int staged;       /* a pool must hold so many blocks of messages that are still unread */
    enum form widest; /* no unfinished message has a later form, unless it is compressed */
    int scratch_blocks;
    int step_count;
    struct step *steps;
    int16_t *peers;
    struct run *runs;
};

struct algorithm;

int plan_build(const struct algorithm *algorithm, const struct plan_key *key, struct plan *plan);
void plan_free(struct plan *plan); /* also takes a zeroed plan */

static inline const int16_t *step_operands(const struct plan *plan, const struct step *step)
{
    return plan->peers + step->peers;
}

static inline const int16_t *step_recipients(const struct plan *plan, const struct step *step)
{
    return plan->peers + step->peers + step->operand_count;
}

/* Of the result, both as kept and as delivered. */
static inline enum form step_result_form(const struct step *step)
{
    return step->final ? FORM_RESULT : step->gives;
}

/* Whether the result was unfinished until this step, so that AVG divides here. */
static inline bool step_finishes(const struct step *step)
{
    return step->final && (step->operand_count > 1 || step->takes == FORM_COMPRESSED);
}

/* Of an operand that comes from a peer. */
static inline enum form step_operand_form(const struct step *step, int operand)
{
    return operand < MAX_MARKED_INPUTS && step->inputs >> operand & 1 ? FORM_INPUT : step->takes;
}

/* Where this rank has a step's result, if anywhere. */
static inline enum buffer step_copy(const struct step *step, const struct run *run)
{
    return run->target != NOWHERE || step->operand_count > 1 ? run->target : run->source;
}

#endif
