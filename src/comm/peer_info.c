#include "comm/peer_info.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"

static bool answer_provider(const void *infos, int rank, uint64_t *key, struct text *words)
{
    const struct endpoint_info *info = &((const struct peer_info *)infos)[rank].transport.endpoint;

    text_add(words, "libfabric provider %.*s", (int)sizeof(info->provider), info->provider);
    *key = hash_add_text(0, words->start);
    return true;
}

static int check_providers(struct comm *comm, const struct peer_info *infos)
{
    struct poll_of_ranks poll = {comm->size, comm->roster->members, infos, "has", answer_provider};
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    memcpy(comm->provider, infos[comm->rank].transport.endpoint.provider, sizeof(comm->provider));
    if (!member_describe_dissent(&poll, &text))
        return 0;
    return error_set(LCAL_ERROR_MISMATCH, "%s; set FI_PROVIDER alike on every rank", buffer);
}

/* Returns the most ranks for each core anywhere. */
static double weigh_crowding(struct comm *comm, const struct peer_info *infos)
{
    const struct member *members = comm->roster->members;
    bool counted[MAX_RANKS] = {false};
    double worst = 0;

    for (int rank = 0; rank < comm->size; rank++) {
        struct cores cores = {0};
        int ranks = 0;

        if (counted[rank])
            continue;
        for (int other = rank; other < comm->size; other++) {
            if (members[other].kernel != members[rank].kernel)
                continue;
            counted[other] = true;
            cores_merge(&cores, &infos[other].cores);
            ranks++;
        }
        double crowding = (double)ranks / MAX(cores_count(&cores), 1);
        worst = MAX(worst, crowding);
        comm->crowded |= members[rank].kernel == members[comm->rank].kernel && crowding > 1;
    }
    wait_count_crowded(comm->crowded);
    return worst;
}

static int lay_out(struct comm *comm, const struct peer_info *infos)
{
    struct place *places = malloc(comm->size * sizeof(*places));

    if (!places)
        return error_no_memory("the layout");
    for (int rank = 0; rank < comm->size; rank++)
        places[rank] = infos[rank].place;
    int code = layout_build(places, comm->size, &comm->layout);
    free(places);
    return code;
}

void peer_info_introduce(struct comm *comm, int rank, const struct introduction *introduction)
{
    comm->roster->members[rank] = introduction->member;
    control_learn(&comm->control, rank, &introduction->listen_address);
}

int peer_info_read(struct comm *comm, const struct peer_info *infos)
{
    for (int rank = 0; rank < comm->size; rank++)
        peer_info_introduce(comm, rank, &infos[rank].introduction);
    TRY(check_providers(comm, infos));
    TRY(lay_out(comm, infos));
    if (!selector_fit(&comm->selector, &comm->layout, &comm->transport.shape,
                      weigh_crowding(comm, infos)))
        log_line(comm->rank == 0 ? LOG_WARN : LOG_INFO,
                 "LCCL_TUNING_FILE '%s' is for '%s', but this communicator is '%s', so it is not "
                 "used; run --write-tuning on a job of this shape",
                 comm->settings.options.tuning_file, comm->selector.tuning.shape,
                 comm->selector.shape);
    for (int rank = 0; rank < comm->size; rank++)
        transport_learn(&comm->transport, rank, &infos[rank].transport);
    return 0;
}
