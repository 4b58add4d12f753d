#include "levels.h"

bool levels_know(const struct job *job, int level, int vrank)
{
    const struct place *place =
        &job->places[job->layout.rank_at[vrank] % job->flags->ranks_per_host];

    return level == LEVEL_RANK || level >= LEVEL_HOST || place->domains[PLACE_DEPTH - level] >= 0;
}

const char *levels_name(const struct job *job, int level)
{
    if (level == LEVEL_RANK || level >= LEVEL_HOST)
        return level == LEVEL_RANK ? "rank" : level == LEVEL_HOST ? "host" : "job";
    for (int vrank = 0; vrank < job->layout.levels[LEVEL_HOST].first[1]; vrank++)
        if (levels_know(job, level, vrank))
            return topology_domain_name(job->topology, PLACE_DEPTH - level);
    return NULL;
}

int levels_number(const struct job *job, int level, int vrank)
{
    const struct level *hosts = &job->layout.levels[LEVEL_HOST];
    const int *unit_of = job->layout.levels[level].unit_of;

    return unit_of[vrank] - (level < LEVEL_HOST ? unit_of[hosts->first[hosts->unit_of[vrank]]] : 0);
}

int levels_of_hop(const struct job *job, int vrank)
{
    return layout_common_level(&job->layout, vrank, (vrank + 1) % job->layout.size);
}

struct link_name levels_link_name(const struct job *job, int level)
{
    struct link_name name = {"fabric, between hosts"};

    if (level < LEVEL_JOB)
        snprintf(name.text, sizeof(name.text), "%s, within one %s",
                 job->shape.max_local_ranks > 1 ? "window" : "fabric", levels_name(job, level));
    return name;
}
