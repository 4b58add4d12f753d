/* A split needs no bootstrap. The parts take their settings, places and connections from the
 * parent, and meet through three of its collectives:
 *
 *     AllGather of colours   each rank opens its part, and sends its local peers the segment
 *     AllGather of addresses it attaches the segment, and waits for any new control connection
 *     barrier                every part is ready
 *
 * A split that fails anywhere fails the parent. So no rank waits for one that has given up. */
#include <stdlib.h>

#include "base/random.h"
#include "comm/comm.h"
#include "comm/dfx.h"

/* How long a lost peer has to show in the parent, which names it by its usual number. */
#define TIME_FOR_PARENTS_NEWS (700 * MILLISECOND)

struct wish {
    int32_t colour;
    int32_t key;
    uint64_t token; /* for the part, if this rank is its first */
};

struct split {
    struct comm *parent;
    struct comm *part;
    int size;
    int *parent_ranks; /* by rank in the part */

    /* By rank in the parent. */
    struct wish *wishes;
    struct endpoint_info *addresses;
};

/* ---- Who is in the part ---- */

static int compare_keys(const void *left, const void *right, void *context)
{
    const struct wish *wishes = context;
    int one = *(const int *)left;
    int other = *(const int *)right;

    if (wishes[one].key == wishes[other].key)
        return one - other;
    return wishes[one].key < wishes[other].key ? -1 : 1;
}

/* Returns this rank's place among them. */
static int find_members(struct split *split)
{
    const struct comm *parent = split->parent;
    int rank = 0;

    for (int old = 0; old < parent->size; old++)
        if (split->wishes[old].colour == split->wishes[parent->rank].colour)
            split->parent_ranks[split->size++] = old;
    qsort_r(split->parent_ranks, split->size, sizeof(int), compare_keys, split->wishes);
    while (split->parent_ranks[rank] != parent->rank)
        rank++;
    return rank;
}

static int most_on_one_host(const struct split *split)
{
    const struct layout *layout = &split->parent->layout;
    const struct level *hosts = &layout->levels[LEVEL_HOST];
    int counts[MAX_RANKS] = {0};
    int most = 0;

    for (int rank = 0; rank < split->size; rank++) {
        int count = ++counts[hosts->unit_of[layout->vrank_of[split->parent_ranks[rank]]]];

        most = MAX(most, count);
    }
    return most;
}

static void inherit(const struct split *split, bool *shares_memory)
{
    const struct comm *parent = split->parent;
    struct comm *part = split->part;

    for (int rank = 0; rank < part->size; rank++) {
        int old = split->parent_ranks[rank];
        bool is_here = parent->members[old].host == parent->members[parent->rank].host;

        part->members[rank] = parent->members[old];
        part->places[rank] = parent->places[old];
        part->args.localRank += is_here && rank < part->rank;
        part->args.localRankSize += is_here;
        shares_memory[rank] = parent->transport.local_rank_of[old] >= 0;
    }
    part->memory_node = parent->memory_node;
    part->selector = parent->selector;
}

/* ---- The steps between the collectives ---- */

static int open_part(struct split *split)
{
    const struct comm *parent = split->parent;
    int rank = find_members(split);
    uint64_t token = split->wishes[split->parent_ranks[0]].token;
    bool shares_memory[MAX_RANKS];
    int together = parent->settings.options.backend == BACKEND_FABRIC ? 1 : most_on_one_host(split);
    struct transport_job links = {transport_shape(split->size, together), token, rank,
                                  shares_memory, parent->settings.window_bytes};

    TRY(comm_allocate(&parent->settings, rank, split->size, &split->part));

    struct comm *part = split->part;
    struct control_job control = {rank, part->size, token, part->members,
                                  &part->collectives.flight_recorder};
    inherit(split, shares_memory);
    TRY(control_open_part(&part->control, &control, &parent->control, split->parent_ranks));
    TRY(transport_open_part(&part->transport, &links, &parent->transport, split->parent_ranks,
                            &split->addresses[parent->rank]));
    part->peers = parent->peers; /* the other parts compete for the same cores */
    if (!part->transport.fabric)
        *part->peers.provider = '\0';
    TRY(comm_open_engines(part));
    return transport_connect(&part->transport);
}

static int attach_part(const struct split *split)
{
    struct comm *part = split->part;

    for (int rank = 0; rank < part->size; rank++)
        transport_learn_part(&part->transport, rank, &split->addresses[split->parent_ranks[rank]]);
    TRY(comm_attach(part));
    return control_connect_part(&part->control, &split->parent->control,
                                clock_now() + part->settings.options.init_timeout);
}

/* Makes a step's error, if there is one, the parent's failure. */
static int check(struct comm *parent, int code)
{
    bool may_be_echo = code == LCAL_ERROR_PEER_LOST || code == LCAL_ERROR_TRANSPORT;

    if (!code)
        return 0;
    for (int64_t until = clock_now() + (may_be_echo ? TIME_FOR_PARENTS_NEWS : 0);
         !control_failed(&parent->control) && clock_now() < until;)
        clock_sleep(MILLISECOND);
    error_format("%s could not make its part of a split: %s",
                 control_own_name(&parent->control).text, error_text());
    control_raise(&parent->control, code, false);
    return op_driver_report(&parent->driver, "Split");
}

/* Without the fabric there are no addresses, and a byte from each rank will do. */
static int run(struct split *split, struct wish wish)
{
    struct comm *parent = split->parent;
    struct collective_queue *queue = &parent->collectives;
    size_t address_bytes = parent->transport.fabric ? sizeof(*split->addresses) : 1;
    bool takes_part = wish.colour >= 0;

    if (!split->parent_ranks || !split->wishes || !split->addresses)
        return check(parent, error_no_memory("a split"));
    TRY(check(parent, random_fill(&wish.token, sizeof(wish.token))));
    split->wishes[parent->rank] = wish;
    TRY(collective_op_share(queue, split->wishes, sizeof(wish), NULL));
    TRY(check(parent, takes_part ? open_part(split) : 0));
    TRY(collective_op_share(queue, split->addresses, address_bytes, NULL));
    TRY(check(parent, takes_part ? attach_part(split) : 0));
    return collective_op_share(queue, split->addresses, 1, NULL);
}

int comm_split(struct comm *comm, int colour, int key, struct comm **part)
{
    struct split split = {comm, .parent_ranks = calloc(comm->size, sizeof(int)),
                          .wishes = calloc(comm->size, sizeof(struct wish)),
                          .addresses = calloc(comm->size, sizeof(struct endpoint_info))};
    int code = run(&split, (struct wish){colour, key});

    free(split.parent_ranks);
    free(split.wishes);
    free(split.addresses);
    *part = code ? NULL : split.part;
    if (*part)
        dfx_log_setup(&(*part)->driver, &(*part)->selector, &(*part)->layout, &(*part)->peers,
                      LOG_INFO);
    else if (split.part)
        comm_free(split.part);
    return code;
}
