#include "comm/peer_info.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "control/mismatch.h"

static bool answer_provider(const void *infos, int rank, uint64_t *key, struct text *words)
{
    const struct endpoint_info *info = &((const struct peer_info *)infos)[rank].transport.endpoint;

    text_add(words, "libfabric provider %.*s", (int)sizeof(info->provider), info->provider);
    *key = hash_add_text(0, words->start);
    return true;
}

static void measure_crowding(const struct control_job *job, const struct peer_info *infos,
                             struct peer_summary *summary)
{
    const struct member *members = job->members;
    bool counted[MAX_RANKS] = {false};

    for (int rank = 0; rank < job->size; rank++) {
        struct cores cores = {0};
        int ranks = 0;

        if (counted[rank])
            continue;
        for (int other = rank; other < job->size; other++) {
            if (members[other].kernel != members[rank].kernel)
                continue;
            counted[other] = true;
            cores_merge(&cores, &infos[other].cores);
            ranks++;
        }
        double crowding = (double)ranks / MAX(cores_count(&cores), 1);
        summary->crowding = MAX(summary->crowding, crowding);
        summary->is_crowded |= members[rank].kernel == members[job->rank].kernel && crowding > 1;
    }
}

int peer_info_lay_out(const struct peer_info *infos, int size, struct layout *layout)
{
    struct place *places = malloc(size * sizeof(*places));

    if (!places)
        return error_no_memory("the layout");
    for (int rank = 0; rank < size; rank++)
        places[rank] = infos[rank].place;
    int code = layout_build(places, size, layout);
    free(places);
    return code;
}

int peer_info_summarise(const struct control_job *job, const struct peer_info *infos,
                        struct peer_summary *summary)
{
    struct mismatch_query query = {job->size, job->members, infos, "has", answer_provider};

    if (mismatch_describe(&query))
        return error_set(LCAL_ERROR_MISMATCH, "%s; set FI_PROVIDER alike on every rank",
                         error_text());
    memcpy(summary->provider, infos[job->rank].transport.endpoint.provider,
           sizeof(summary->provider));
    measure_crowding(job, infos, summary);
    return 0;
}
