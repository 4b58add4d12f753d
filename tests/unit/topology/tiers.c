/* The tiers of a layout: small, even teams that respect the machine's own levels. */
#include <stdlib.h>

#include "base/arithmetic.h"
#include "fixture.h"
#include "topology/layout.h"

TestSuite(tiers, .timeout = 120);

enum { LARGEST_HOST = 256 };

static struct place places[2 * LARGEST_HOST];

static struct layout must_build(int size)
{
    struct layout layout;

    cr_assert_eq(layout_build(places, size, &layout), LCAL_SUCCESS);
    return layout;
}

static struct layout flat_hosts(int size, int ranks_a_host)
{
    for (int rank = 0; rank < size; rank++)
        places[rank] = (struct place){rank / ranks_a_host, {-1, -1, -1}, -1};
    return must_build(size);
}

static bool is_a_tier(const struct layout *layout, const struct level *level)
{
    for (const struct level *tier = layout->tiers; tier <= layout->tiers + layout->tier_count;
         tier++)
        if (tier->units == level->units &&
            memcmp(tier->unit_of, level->unit_of, layout->size * sizeof(int)) == 0)
            return true;
    return false;
}

/* Each tier joins something, into whole teams; only hosts may be joined in larger ones. */
static bool teams_are_small(const struct layout *layout, const struct level *inner)
{
    const struct level *outer = inner + 1;
    bool good = outer->units < inner->units && outer->first[outer->units] == layout->size;

    for (int vrank = 0; vrank < layout->size; vrank++) {
        int team = outer->unit_of[vrank];

        good &= outer->first[team] <= vrank && vrank < outer->first[team + 1];
        good &= outer->unit_of[inner->first[inner->unit_of[vrank]]] == team;
        good &=
            inner->units == layout->levels[LEVEL_HOST].units && layout->levels[LEVEL_HOST].units > 1
                ? outer->units == 1
                : level_members(inner, outer, team) <= MAX_TEAM;
    }
    return good;
}

static void expect_sound(const struct layout *layout)
{
    cr_assert_leq(layout->tier_count, MAX_TIERS);
    for (int level = 0; level < LEVEL_COUNT; level++)
        cr_assert(is_a_tier(layout, &layout->levels[level]), "%d ranks: level %d is lost",
                  layout->size, level);
    for (int tier = 0; tier < layout->tier_count; tier++)
        cr_assert(teams_are_small(layout, &layout->tiers[tier]), "%d ranks, tier %d", layout->size,
                  tier);
}

Test(tiers, a_flat_host_of_1_to_256_ranks_has_the_fewest_tiers_and_teams_and_even_ones)
{
    for (int size = 1; size <= LARGEST_HOST; size++) {
        struct layout layout = flat_hosts(size, size);

        expect_sound(&layout);
        cr_assert_eq(layout.tier_count, (size > 1) + (size > 8) + (size > 64), "%d ranks", size);
        for (const struct level *inner = layout.tiers; inner->units > 1; inner++) {
            int largest = level_most_members(inner, inner + 1);

            cr_assert_eq(inner[1].units, (inner->units + 7) / 8, "%d ranks", size);
            for (int team = 0; team < inner[1].units; team++)
                cr_assert_geq(level_members(inner, inner + 1, team), largest - 1, "%d ranks", size);
        }
        layout_free(&layout);
    }
}

Test(tiers, hosts_are_joined_in_one_tier_however_many_they_are)
{
    struct layout layout = flat_hosts(20 * 24, 24);
    const int units[] = {20 * 24, 20 * 3, 20, 1};

    cr_assert_eq(layout.tier_count, 3);
    for (int tier = 0; tier < COUNT_OF(units); tier++)
        cr_expect_eq(layout.tiers[tier].units, units[tier]);
    layout_free(&layout);
}

Test(tiers, teams_are_made_up_only_where_a_real_level_joins_too_many)
{
    struct topology *topology = must_open("synthetic:package:2 numa:1 l3:12 core:6 pu:1");
    const int units[] = {144, 24, 4, 2, 1};

    for (int rank = 0; rank < units[0]; rank++)
        places[rank] = must_locate(topology, rank, units[0]);
    struct layout layout = must_build(units[0]);
    cr_assert_eq(layout.tier_count, 4);
    for (int tier = 0; tier < COUNT_OF(units); tier++)
        cr_expect_eq(layout.tiers[tier].units, units[tier]);
    layout_free(&layout);
    topology_close(topology);
}

Test(tiers, uneven_hosts_of_bound_and_unbound_ranks_keep_their_levels_and_have_small_teams)
{
    unsigned seed = 1;

    for (int size = 1; size <= COUNT_OF(places); size++) {
        int branches[PLACE_DEPTH];

        for (int depth = 0; depth < PLACE_DEPTH; depth++)
            branches[depth] = 1 + rand_r(&seed) % 12;
        for (int rank = 0; rank < size; rank++) {
            places[rank].host = rank < LARGEST_HOST ? 0 : 1 + rand_r(&seed) % 12;
            for (int depth = 0; depth < PLACE_DEPTH; depth++)
                places[rank].domains[depth] = rand_r(&seed) % branches[depth] - 1;
        }
        struct layout layout = must_build(size);
        expect_sound(&layout);
        layout_free(&layout);
    }
}
