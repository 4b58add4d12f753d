/* In place of tests/unit/collectives/fold/sets.h: only the set that aarch64 uses. Emulating
 * AVX-512's width within an emulator would take most of the time. */
#ifndef CI_FOLD_SETS_H
#define CI_FOLD_SETS_H

#include "collectives/fold/instruction_set.h"

#define first_set() fold_set_choose(fold_cpu_features())
#define next_set(set) NULL

#endif
