/* The checker proves a collective's plans by running all ranks' in one process, on symbolic blocks,
 * over links of the least depth and pools of the least size.
 *
 * Every output must hold exactly the right contributions, folded in the same order on every rank
 * and finished once. Both ends of a message must agree on its form. No input may be rounded more
 * than twice, in its host's sum and at the end; on one host, only at the end. A plan that
 * compresses does so to all that leaves a host and to nothing else, and to no input more than
 * twice. Nothing may deadlock, read unwritten data or be left over. That must hold in place and out
 * of place, and whether messages are staged, lent or pushed. */
#ifndef COLLECTIVES_VERIFY_CHECKER_H
#define COLLECTIVES_VERIFY_CHECKER_H

#include "collectives/algorithms/algorithm.h"

/* `plans` has one for each virtual rank. A flaw is LCAL_ERROR_INTERNAL, with a message. */
int checker_check(const struct plan *plans, bool rank_ordered);

/* Builds and checks an algorithm's plans. `key->self` is ignored. */
int checker_prove(const struct algorithm *algorithm, const struct plan_key *key);

/* The same for both variants, at little more than the cost of one if they are alike. */
int checker_prove_variants(const struct algorithm *algorithm, const struct plan_key *key);

#endif
