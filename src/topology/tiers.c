/* Builds a layout's tiers from its levels. */
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "topology/layout.h"

int level_fewest_members(const struct level *inner, const struct level *outer)
{
    int fewest = inner->units;

    for (int unit = 0; unit < outer->units; unit++)
        fewest = MIN(fewest, level_members(inner, outer, unit));
    return fewest;
}

int level_most_members(const struct level *inner, const struct level *outer)
{
    int most = 0;

    for (int unit = 0; unit < outer->units; unit++)
        most = MAX(most, level_members(inner, outer, unit));
    return most;
}

/* Cuts each outer unit into the fewest teams of inner ones that are small enough, evenly. */
static void make_up_level(const struct level *inner, const struct level *outer, struct level *made)
{
    for (int unit = 0; unit < outer->units; unit++) {
        const int *first = inner->first + inner->unit_of[outer->first[unit]];
        int members = level_members(inner, outer, unit);
        int teams = (int)divide_up(members, MAX_TEAM);

        for (int team = 0; team < teams; team++)
            made->first[made->units++] = first[team * members / teams];
    }
    made->first[made->units] = outer->first[outer->units];
    for (int unit = 0; unit < made->units; unit++)
        for (int vrank = made->first[unit]; vrank < made->first[unit + 1]; vrank++)
            made->unit_of[vrank] = unit;
}

int layout_build_tiers(struct layout *layout)
{
    size_t stride = (size_t)layout->size + 1;
    struct level *top = layout->tiers;
    int *arrays = malloc(sizeof(int) * 2 * MAX_TIERS * stride);

    if (!arrays)
        return error_no_memory("the ranks' layout");
    layout->made_up = arrays;
    *top = layout->levels[LEVEL_RANK];
    for (int index = LEVEL_RANK + 1; index < LEVEL_COUNT; index++) {
        const struct level *real = &layout->levels[index];

        while (index <= LEVEL_HOST && level_most_members(top, real) > MAX_TEAM) {
            top[1] = (struct level){.first = arrays, .unit_of = arrays + stride};
            make_up_level(top, real, top + 1);
            arrays += 2 * stride;
            top++;
        }
        if (real->units < top->units)
            *++top = *real;
    }
    layout->tier_count = (int)(top - layout->tiers);
    return 0;
}
