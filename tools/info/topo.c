/* The job's levels, links and ring order. */
#include <string.h>

#include "commands.h"
#include "levels.h"
#include "output.h"
#include "picture.h"
#include "units.h"

static json_t *list_ranks(const struct layout *layout, int first, int end)
{
    json_t *ranks = json_array();

    for (int vrank = first; vrank < end; vrank++)
        json_array_append_new(ranks, json_integer(layout->rank_at[vrank]));
    return ranks;
}

/* In the ring's order, with runs shortened to "4-7". */
static void print_ranks(const struct layout *layout, int first, int end)
{
    const int *rank_at = layout->rank_at;

    for (int last = first; first < end; first = ++last) {
        while (last + 1 < end && rank_at[last + 1] == rank_at[last] + 1)
            last++;
        output_text(" %d", rank_at[first]);
        if (last > first)
            output_text("-%d", rank_at[last]);
    }
    output_text("\n");
}

static void show_levels(const struct job *job)
{
    json_t *levels = output_list("levels");

    output_text("\n%-12s %6s  %s\n", "Level", "Units", "Ranks in each");
    for (int index = LEVEL_HOST; index > LEVEL_RANK; index--) {
        const struct level *level = &job->layout.levels[index];
        const char *name = levels_name(job, index);
        bool groups = index == job->layout.group_level;
        int fewest = job->layout.size;
        int most = 0;

        if (!name)
            continue;
        json_t *units = json_array();
        for (const int *first = level->first; first < level->first + level->units; first++) {
            fewest = MIN(fewest, first[1] - first[0]);
            most = MAX(most, first[1] - first[0]);
            json_array_append_new(units, list_ranks(&job->layout, first[0], first[1]));
        }
        json_array_append_new(
            levels, json_pack("{ss sb so}", "name", name, "forms_groups", groups, "units", units));
        output_text("%-12s %6d  %d", name, level->units, fewest);
        if (most > fewest)
            output_text(" to %d", most);
        output_text("%s\n", groups ? " (the groups of hierarchical plans)" : "");
    }
}

static void print_host(const struct job *job, int host)
{
    const struct level *levels = job->layout.levels;

    for (int vrank = levels[LEVEL_HOST].first[host]; vrank < levels[LEVEL_HOST].first[host + 1];
         vrank++) {
        for (int level = LEVEL_HOST, indent = 0; level > LEVEL_RANK; level--) {
            const int *first = &levels[level].first[levels[level].unit_of[vrank]];

            if (!levels_know(job, level, vrank))
                continue;
            if (vrank == *first) {
                output_text("%*s%s %d: rank%s", indent, "", levels_name(job, level),
                            levels_number(job, level, vrank), output_plural(first[1] - first[0]));
                print_ranks(&job->layout, first[0], first[1]);
            }
            indent += 2;
        }
    }
}

static void print_hosts(const struct job *job)
{
    int hosts = job->selector.machine.hosts;

    output_text("\n");
    print_host(job, 0);
    if (hosts > 2)
        output_text("(%d more host%s like host 0)\n", hosts - 2, output_plural(hosts - 2));
    if (hosts > 1)
        print_host(job, hosts - 1);
}

static void show_links(const struct job *job)
{
    json_t *links = output_list("links");
    int pairs[LEVEL_COUNT] = {0};
    int hops[LEVEL_COUNT] = {0};

    for (int vrank = 0; vrank < job->layout.size; vrank++) {
        hops[levels_of_hop(job, vrank)]++;
        for (int other = 0; other < vrank; other++)
            pairs[layout_common_level(&job->layout, vrank, other)]++;
    }
    output_text("\n%-30s %9s %10s\n", "Link", "Pairs", "Ring hops");
    for (int level = LEVEL_RANK + 1; level < LEVEL_COUNT; level++) {
        struct link_name name = levels_link_name(job, level);

        if (!pairs[level])
            continue;
        output_text("%-30s %9d %10d\n", name.text, pairs[level], hops[level]);
        json_array_append_new(links,
                              json_pack("{ss% ss si si}", "transport", name.text,
                                        strcspn(name.text, ","), "within", levels_name(job, level),
                                        "pairs", pairs[level], "ring_hops", hops[level]));
    }
    output_text("Each pair has %d lanes, with messages of up to %s.\n", job->shape.lanes,
                units_size(transport_message_bytes(&job->shape)).text);
    output_set("lanes", json_integer(job->shape.lanes));
    output_set("message_bytes", json_integer((json_int_t)transport_message_bytes(&job->shape)));
}

int topo_run(const struct job *job)
{
    struct printable setting = output_printable(job->options.topology);

    if (job->flags->svg)
        TRY(picture_write(job, job->flags->svg));
    job_introduce(job);
    output_text("Topology: %s\n", setting.text);
    output_set("topology", json_string(setting.text));
    show_levels(job);
    print_hosts(job);
    show_links(job);
    output_text("\nRing order:");
    print_ranks(&job->layout, 0, job->layout.size);
    output_set("ring", list_ranks(&job->layout, 0, job->layout.size));
    return 0;
}
