#include "collectives/select/selector.h"

#include <string.h>

#include "base/hash.h"
#include "base/text.h"

#define MIN_COMPRESSED (64 * KIB) /* a shorter call waits for latency more than for bytes */

bool selector_allows(const struct selector *selector, const struct algorithm *algorithm,
                     enum collective collective)
{
    bool order_matters = selector->deterministic && collective_traits[collective].reduces;

    return algorithm && algorithm->write[collective] && (algorithm->rank_ordered || !order_matters);
}

/* An entry is "collective:algorithm", or an algorithm for all that have it and no entry of their
 * own. */
static int read_entries(struct selector *selector, char *list)
{
    const struct algorithm *general = NULL;
    bool named[COLLECTIVE_COUNT] = {false};

    while (list) {
        char *name = text_trim(strsep(&list, ";"));
        enum collective collective;

        if (strchr(name, ':')) {
            TRY(collective_parse(text_trim(strsep(&name, ":")), &collective));
            TRY(algorithm_parse(text_trim(name), collective, &selector->forced[collective]));
            named[collective] = true;
        } else if (*name) {
            TRY(algorithm_parse(name, COLLECTIVE_COUNT, &general));
        }
    }
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++)
        if (!named[collective])
            selector->forced[collective] = general && general->write[collective] ? general : NULL;
    return 0;
}

int selector_force(struct selector *selector, const char *setting)
{
    char list[OPTION_TEXT_BYTES];

    snprintf(list, sizeof(list), "%s", setting);
    if (read_entries(selector, list) != 0)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "in LCCL_ALGO, %s", error_text());
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        const struct algorithm *algorithm = selector->forced[collective];

        if (algorithm && !selector_allows(selector, algorithm, collective))
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "LCCL_ALGO forces %s for %s, which cannot fold in rank order as "
                             "LCCL_DETERMINISTIC demands; use auto or mesh",
                             algorithm->name, collective_traits[collective].name);
    }
    return 0;
}

static bool can_compress(enum collective collective)
{
    return collective == ALLREDUCE || collective == REDUCESCATTER || collective == REDUCE;
}

int selector_set_compression(struct selector *selector, LcalCompression compression)
{
    const char *name = options_compression_name(compression);

    if (compression && selector->deterministic)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "sums that are compressed to %s depend on where the ranks are, which "
                         "LCCL_DETERMINISTIC forbids; choose one of the two",
                         name);
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        const struct algorithm *forced = selector->forced[collective];

        if (compression && can_compress(collective) && forced && forced != &hierarchical_algorithm)
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "LCCL_ALGO forces %s for %s, which cannot compress to %s; use auto or "
                             "hierarchical, or no compression",
                             forced->name, collective_traits[collective].name, name);
    }
    selector->compression = compression;
    return 0;
}

int selector_configure(struct selector *selector, const struct options *options)
{
    selector->deterministic = options->deterministic;
    selector->link_mbits = options->link_mbits;
    TRY(selector_force(selector, options->algorithm));
    TRY(selector_set_compression(selector, options->compression));
    return tuning_load(options->tuning_file, &selector->tuning);
}

uint64_t selector_fingerprint(const struct selector *selector)
{
    uint64_t hash = 0;

    for (int i = 0; i < COLLECTIVE_COUNT; i++)
        hash = hash_add_text(hash, selector->forced[i] ? selector->forced[i]->name : "");
    return hash;
}

bool selector_fit(struct selector *selector, const struct layout *layout,
                  const struct transport_shape *shape, double crowding)
{
    selector->machine = machine_describe(layout, shape, crowding);
    if (selector->link_mbits)
        selector->machine.bandwidth = selector->link_mbits * 1e6 / 8;
    snprintf(selector->shape, sizeof(selector->shape), "ranks=%d hosts=%d groups=%d backend=%s",
             layout->size, selector->machine.hosts, layout->levels[layout->group_level].units,
             transport_backend_name(shape));
    selector->is_tuned = strcmp(selector->tuning.shape, selector->shape) == 0;
    return selector->is_tuned || !*selector->tuning.shape;
}

static const struct algorithm *cheapest(const struct selector *selector,
                                        const struct machine *machine, enum collective collective,
                                        uint64_t bytes, bool direct)
{
    const struct algorithm *best = NULL;
    double best_cost = 0;

    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        if (!selector_allows(selector, algorithms[i], collective) ||
            (direct && !algorithms[i]->rank_ordered))
            continue;
        if (machine->ranks == 1)
            return algorithms[i];
        double cost = algorithms[i]->cost(machine, collective, (double)bytes);
        /* The margin keeps rounding, which may differ between machines, from deciding a tie. */
        if (!best || cost < 0.999 * best_cost) {
            best = algorithms[i];
            best_cost = cost;
        }
    }
    return best;
}

/* Where ranks share cores, the model would save their turns by sending more across the network.
 * It can only guess the network's speed, so a large AllReduce does not make that trade. */
static bool must_spare_network(const struct machine *machine, enum collective collective,
                               uint64_t bytes)
{
    return collective == ALLREDUCE && bytes >= MIB && machine->hosts > 1 && machine->has_shm &&
           machine->crowding > 1;
}

static const struct algorithm *choose(const struct selector *selector,
                                      const struct machine *machine, enum collective collective,
                                      uint64_t bytes)
{
    const struct algorithm *tuned =
        selector->is_tuned ? tuning_find(&selector->tuning, collective, bytes) : NULL;

    if (selector->forced[collective])
        return selector->forced[collective];
    if (selector_allows(selector, tuned, collective))
        return tuned;
    if (must_spare_network(machine, collective, bytes) &&
        selector_allows(selector, &hierarchical_algorithm, collective))
        return &hierarchical_algorithm;
    return cheapest(selector, machine, collective, bytes, false);
}

/* It does not ask whether compressing pays, so that a program can know which results are exact. */
const char *selector_why_exact(const struct selector *selector, const struct call *call)
{
    if (!call->compression)
        return "no compression is set";
    if (!can_compress(call->collective))
        return "only AllReduce, ReduceScatter and Reduce are compressed";
    if (!formats_can_compress(call))
        return "the compression does not take its type and operator";
    if (selector->machine.hosts == 1)
        return "the job has one host";
    return call_bytes(call, selector->machine.ranks) < MIN_COMPRESSED ? "it is under 64 KiB" : NULL;
}

struct call selector_apply_compression(const struct selector *selector, struct call call)
{
    if (selector_why_exact(selector, &call))
        call.compression = LCAL_COMPRESS_NONE;
    return call;
}

const struct algorithm *selector_choose(const struct selector *selector, enum collective collective,
                                        uint64_t bytes)
{
    struct call sum = call_make(collective, 1, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, 0);

    sum.count = call_count_for(sum, selector->machine.ranks, bytes);
    sum.compression = selector->compression;
    return selector_why_exact(selector, &sum)
               ? choose(selector, &selector->machine, collective, bytes)
               : &hierarchical_algorithm;
}

const struct algorithm *selector_choose_direct(const struct selector *selector,
                                               enum collective collective, uint64_t bytes)
{
    const struct algorithm *usual = choose(selector, &selector->machine, collective, bytes);

    return usual->rank_ordered ? usual
                               : cheapest(selector, &selector->machine, collective, bytes, true);
}

const struct algorithm *selector_choose_for_call(const struct selector *selector,
                                                 const struct call *call)
{
    struct formats formats = formats_of_call(call);
    struct machine machine = machine_for_formats(&selector->machine, &formats);
    size_t bytes = call_bytes(call, machine.ranks);

    if (call->compression)
        return &hierarchical_algorithm;
    return call->widens ? selector_choose_direct(selector, call->collective, bytes)
                        : choose(selector, &machine, call->collective, bytes);
}
