/* Two sorts: the first by place, to find the units and name each after its lowest rank; the second
 * by those names, to put the units in order. */
#include "topology/layout.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/error.h"

struct entry {
    struct place place;
    int lowest_rank[LEVEL_COUNT]; /* in this rank's unit of each level */
};

static int compare_places(const void *left, const void *right)
{
    const struct place *one = &((const struct entry *)left)->place;
    const struct place *other = &((const struct entry *)right)->place;

    if (one->host != other->host)
        return one->host < other->host ? -1 : 1;
    for (int depth = 0; depth < PLACE_DEPTH; depth++)
        if (one->domains[depth] != other->domains[depth])
            return one->domains[depth] < other->domains[depth] ? -1 : 1;
    return 0;
}

static int compare_lowest_ranks(const void *left, const void *right)
{
    const struct entry *one = left;
    const struct entry *other = right;

    for (int level = LEVEL_HOST; level >= LEVEL_RANK; level--)
        if (one->lowest_rank[level] != other->lowest_rank[level])
            return one->lowest_rank[level] - other->lowest_rank[level];
    return 0;
}

/* The lowest level at which two different ranks share a unit. */
static int shared_level(const struct place *one, const struct place *other)
{
    int level = LEVEL_HOST;

    if (one->host != other->host)
        return LEVEL_JOB;
    for (int depth = 0; depth < PLACE_DEPTH && one->domains[depth] == other->domains[depth];
         depth++)
        if (one->domains[depth] >= 0)
            level = PLACE_DEPTH - depth;
    return level;
}

/* The entries are sorted by place, so each unit is one run of them. */
static void name_units(struct entry *entries, int size, int level)
{
    for (int first = 0, end = 1; first < size; first = end++) {
        int lowest = entries[first].lowest_rank[LEVEL_RANK];

        for (; end < size && shared_level(&entries[first].place, &entries[end].place) <= level;
             end++)
            lowest = MIN(lowest, entries[end].lowest_rank[LEVEL_RANK]);
        for (int index = first; index < end; index++)
            entries[index].lowest_rank[level] = lowest;
    }
}

static void sort_into_topology_order(struct entry *entries, const struct place *places, int size)
{
    for (int rank = 0; rank < size; rank++)
        entries[rank] = (struct entry){.place = places[rank], .lowest_rank[LEVEL_RANK] = rank};
    qsort(entries, (size_t)size, sizeof(*entries), compare_places);
    for (int level = LEVEL_RANK + 1; level < LEVEL_COUNT; level++)
        name_units(entries, size, level);
    qsort(entries, (size_t)size, sizeof(*entries), compare_lowest_ranks);
}

static void fill_level(struct layout *layout, const struct entry *entries, int index)
{
    struct level *level = &layout->levels[index];

    for (int vrank = 0; vrank < layout->size; vrank++) {
        /* A unit starts with its lowest rank. */
        if (entries[vrank].lowest_rank[index] == entries[vrank].lowest_rank[LEVEL_RANK])
            level->first[level->units++] = vrank;
        level->unit_of[vrank] = level->units - 1;
    }
    level->first[level->units] = layout->size;
}

/* All the arrays share one block, which starts with rank_at. */
static bool allocate_arrays(struct layout *layout, int size)
{
    size_t stride = (size_t)size + 1;
    int *block = calloc(2 * (1 + LEVEL_COUNT) * stride, sizeof(*block));

    if (!block)
        return false;
    layout->size = size;
    layout->rank_at = block;
    layout->vrank_of = block + stride;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        block += 2 * stride;
        layout->levels[level].first = block;
        layout->levels[level].unit_of = block + stride;
    }
    return true;
}

int layout_build(const struct place *places, int size, struct layout *layout)
{
    struct entry *entries;

    *layout = (struct layout){0};
    if (size < 1)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "a job cannot have %d ranks", size);
    entries = calloc((size_t)size, sizeof(*entries));
    if (!entries || !allocate_arrays(layout, size)) {
        free(entries);
        return error_no_memory("the ranks' layout");
    }
    sort_into_topology_order(entries, places, size);
    for (int vrank = 0; vrank < size; vrank++) {
        layout->rank_at[vrank] = entries[vrank].lowest_rank[LEVEL_RANK];
        layout->vrank_of[layout->rank_at[vrank]] = vrank;
    }
    for (int level = 0; level < LEVEL_COUNT; level++)
        fill_level(layout, entries, level);
    free(entries);

    layout->group_level = LEVEL_RANK + 1;
    while (layout->group_level < LEVEL_HOST && layout->levels[layout->group_level].units == size)
        layout->group_level++;

    int code = layout_build_tiers(layout);
    if (code)
        layout_free(layout);
    return code;
}

void layout_free(struct layout *layout)
{
    free(layout->rank_at);
    free(layout->made_up);
    *layout = (struct layout){0};
}

int layout_common_level(const struct layout *layout, int vrank, int other)
{
    int level = LEVEL_RANK;

    while (layout->levels[level].unit_of[vrank] != layout->levels[level].unit_of[other])
        level++;
    return level;
}
