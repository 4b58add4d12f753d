/* The cost model predicts a call's time under each algorithm. A message costs each end an overhead
 * and a time for each byte, and arrives a latency later; the prices depend on how far it goes.
 * Nothing is faster than the busiest host's network link allows.
 * Times are in seconds. The model uses only what every rank knows, so that all choose alike. */
#ifndef COLLECTIVES_SELECT_COST_H
#define COLLECTIVES_SELECT_COST_H

#include "collectives/collective.h"
#include "collectives/plan/form.h"
#include "topology/layout.h"
#include "transport/transport.h"

enum reach { GROUP, HOST, CLUSTER, REACH_COUNT };

struct price {
    double latency;
    double overhead;
    double per_byte;
};

/* The teams of one of the layout's tiers. */
struct machine_tier {
    enum reach reach;
    int members; /* of them all */
    int smallest;
    int largest;
};

struct machine {
    int ranks;
    int hosts;
    int sharing;           /* the most ranks that share one host's network link */
    int group_size;        /* and the most that share a group's link to the rest of its host */
    double crowding;       /* ranks for each core; at least 1 */
    double turn;           /* what it costs a rank to get its core back; 0 if it has its own */
    enum reach reach;      /* of the farthest pair */
    enum reach host_reach; /* of the farthest pair within a host */
    int tier_count;
    struct machine_tier tiers[MAX_TIERS];
    struct price prices[REACH_COUNT];
    double message_bytes; /* the lesser of the next two */
    double shm_bytes;
    double fabric_bytes;
    double pool_bytes;
    int lanes;
    bool has_shm;
    double bandwidth; /* of a host's network link in bytes a second; at first, what a core feeds */
    double growth[FORM_COUNT]; /* bytes in each form for a byte of input; 1 until a call is given */
    double codec_per_byte; /* of input, to compress it or to read it back; 0 if the call does not */
};

struct machine machine_describe(const struct layout *layout, const struct transport_shape *shape,
                                double crowding);

/* The machine as a call with these formats finds it. */
struct machine machine_for_formats(const struct machine *machine, const struct formats *formats);

/* The machine as it seems to an algorithm that counts bytes of input. Its slices are cut to fit the
 * `widest` form, and while it reduces it sends `growth` bytes for each. An AllReduce sends as many
 * again as results, which do not grow. */
struct machine cost_with_growth(const struct machine *machine, enum collective collective,
                                enum form widest, double growth);

/* The latency of so many bytes in slices, whose lanes overlap their waits. */
double cost_of_waiting(const struct machine *machine, enum reach reach, double bytes);

/* Every rank sends one message and receives one; `sharers` of them over the same wire. */
double cost_of_round(const struct machine *machine, enum reach reach, double sharers, double bytes);

/* Every rank sends to every other; `alike` if all get the same data. */
double cost_of_exchange(const struct machine *machine, double bytes, bool alike);

/* What is saved when a fold writes its result into shared memory in the same pass. */
double cost_saved_by_fusing(const struct machine *machine, double bytes);

/* One rank sends the same data to every other, or if not `outward` receives from each. */
double cost_of_fan(const struct machine *machine, double bytes, bool outward);

/* Data flows one way through all ranks, slice by slice, each passing it to `children` more. */
double cost_of_flow(const struct machine *machine, int children, double bytes);

/* What a flow down a tree costs more where a host's leader serves its own ranks as well as the
 * hosts below it. */
double cost_of_leading(const struct machine *machine, double bytes);

/* A circulant pass over `members`. */
double cost_of_halving(const struct machine *machine, enum reach reach, int members, double sharers,
                       double bytes);

/* These are factors for a step that involves all of a host's ranks at once. Those that run at the
 * same time contend for cache lines, and for their group's link. A fold of many more sources than a
 * team has outruns the prefetchers. */
double cost_of_contention(const struct machine *machine);
double cost_of_wide_folds(const struct machine *machine);

static inline int doubling_steps(int members)
{
    return log2_up(members) + (members & (members - 1) ? 1 : 0);
}

#endif
