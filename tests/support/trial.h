/* One call of a collective, checked against a scalar reference. An input is a function of the seed,
 * the rank and the index, so each rank works out what to expect by itself. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include <stdint.h>

#include "collectives/collective.h"
#include "support/buffer.h"
#include "support/check.h"

/* Sweeps take the collectives below this number. The reference, and trial_draw, also know Reduce,
 * Gather, Scatter and AlltoAll. */
enum { TRIAL_COLLECTIVES = BROADCAST + 1 };

enum { TRIAL_TYPES = 17, TRIAL_OPS = 8 };
extern const HcclDataType trial_types[TRIAL_TYPES];
extern const HcclReduceOp trial_ops[TRIAL_OPS];

enum payload {
    PAYLOAD_EXACT,   /* on up to 14 ranks, every order of folding gives the same bits */
    PAYLOAD_ROUNDED, /* only the left fold in rank order gives the expected bits */
    PAYLOAD_FLAGS,   /* as exact, but integers are 0, all ones, or close to the seed */
};

struct trial {
    /* The same on every rank. */
    enum collective collective;
    int64_t count;
    HcclDataType type;
    HcclReduceOp op;
    int root;
    enum payload payload;
    uint64_t seed;
    bool shifts; /* instead of an AllReduce, each rank sends to the one `root` places on */

    /* Each rank's own choice. */
    bool in_place;
    enum memory send_memory, receive_memory;
    int offset; /* elements by which the buffers are off their alignment */

    /* Set by trial_prepare. */
    LcalCommPtr comm;
    int rank, size;
    struct checked_buffer buffers[2];
    char *send, *receive;
};

/* Prepares, calls on the null stream, checks and frees. */
void trial_run(struct trial trial, LcalCommPtr comm);

/* The same for a call that may fail: gives its code, and checks the result if it succeeds. */
int trial_attempt(struct trial trial, LcalCommPtr comm);

/* Runs it as each of the TRIAL_COLLECTIVES in turn. */
void trial_run_each(struct trial trial, LcalCommPtr comm);

/* trial_run in steps. trial_finish checks and frees; after a failed call, only trial_free. */
void trial_prepare(struct trial *trial, LcalCommPtr comm);
int trial_call(const struct trial *trial, aclrtStream stream);
void trial_finish(struct trial *trial);
void trial_free(struct trial *trial);

size_t trial_type_size(HcclDataType type);
bool trial_can_reduce(HcclDataType type, HcclReduceOp op);

/* A valid call whose larger buffer has up to `max_bytes`, and far fewer as a rule. All ranks pass
 * the same `common` state, and each its `own`. */
struct trial trial_draw(uint64_t *common, uint64_t *own, int size, size_t max_bytes);

/* The same, but one call in eight is a send and a receive. */
struct trial trial_draw_with_shifts(uint64_t *common, uint64_t *own, int size, size_t max_bytes);

/* The next number of a seeded sequence. */
uint64_t trial_random(uint64_t *state);

#endif
