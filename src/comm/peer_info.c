#include "comm/peer_info.h"

#include <string.h>

static void measure_crowding(const struct control_job *job, const struct peer_info *infos,
                             struct peer_summary *summary)
{
    const struct member *members = job->members;
    bool counted[MAX_RANKS] = {false};
    const struct cores *cores[MAX_RANKS];
    double crowding[MAX_RANKS];

    for (int first = 0; first < job->size; first++) {
        int count = 0;

        if (counted[first])
            continue;
        for (int rank = first; rank < job->size; rank++) {
            if (members[rank].kernel == members[first].kernel) {
                counted[rank] = true;
                cores[count++] = &infos[rank].cores;
            }
        }
        cores_measure_crowding(cores, count, crowding);
        for (int i = 0; i < count; i++) {
            summary->crowding = MAX(summary->crowding, crowding[i]);
            if (cores[i] == &infos[job->rank].cores)
                summary->own_crowding = crowding[i];
        }
    }
}

static uint32_t slowest_link(const struct peer_info *infos, int size)
{
    uint32_t slowest = 0;

    for (int rank = 0; rank < size; rank++) {
        uint32_t mbits = infos[rank].transport.choice.link_mbits;

        if (mbits && (!slowest || mbits < slowest))
            slowest = mbits;
    }
    return slowest;
}

void peer_info_summarise(const struct control_job *job, const struct peer_info *infos,
                         struct peer_summary *summary)
{
    memcpy(summary->provider, infos[job->rank].transport.endpoint.provider,
           sizeof(summary->provider));
    summary->link_mbits = slowest_link(infos, job->size);
    measure_crowding(job, infos, summary);
}
