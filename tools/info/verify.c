/* Runs the checker on the job's plans. */
#include "collectives/verify/checker.h"
#include "commands.h"
#include "output.h"
#include "units.h"

/* Past this, proving every root takes longer than a person will wait unasked. */
enum { MAX_RANKS_FOR_EVERY_ROOT = 64 };

#define NOT_CHOSEN UINT64_MAX

/* The least and the greatest size at which an algorithm is chosen. */
struct range {
    uint64_t from;
    uint64_t to;
};

struct verification {
    const struct job *job;
    int first_root;
    int roots;
    int proved;
    int flawed;
    const struct algorithm *proved_alltoall;
    json_t *proofs;
};

static void try_size(const struct job *job, enum collective collective,
                     const struct algorithm *algorithm, uint64_t size, struct range *range)
{
    struct job_call call = job_call(job, collective, size);

    if (call.choice == algorithm)
        *range = (struct range){MIN(range->from, call.bytes), MAX(range->to, call.bytes)};
}

/* Costs rise in steps, so the choice can change back and forth. It is sampled at sizes under 1%
 * apart, and wherever a tuning rule starts. */
static struct range find_range(const struct job *job, enum collective collective,
                               const struct algorithm *algorithm)
{
    const struct tuning_rules *rules = &job->selector.tuning.rules[collective];
    struct range range = {NOT_CHOSEN, 0};

    for (uint64_t size = 0; size < MAX_SIZE; size += size / 128 + 1)
        try_size(job, collective, algorithm, size, &range);
    try_size(job, collective, algorithm, MAX_SIZE, &range);
    for (int i = 0; i < rules->count; i++)
        try_size(job, collective, algorithm, rules->at[i].from_bytes, &range);
    return range;
}

static int prove_roots(const struct verification *verification, struct call call,
                       const struct algorithm *algorithm)
{
    bool rooted = collective_traits[call.collective].rooted;

    for (int turn = 0; turn < (rooted ? verification->roots : 1); turn++) {
        int root = verification->first_root + turn;

        call.root = root;
        struct plan_key key = plan_key_for_call(&call, &verification->job->layout, 0);
        int code = checker_prove_variants(algorithm, &key);

        if (code)
            return rooted ? error_set(code, "with root %d, %s", root, error_text()) : code;
    }
    return 0;
}

/* Large calls have plans of their own if they are compressed. */
static int prove_sizes(const struct verification *verification, enum collective collective,
                       const struct algorithm *algorithm)
{
    struct job_call large = job_call(verification->job, collective, MAX_SIZE);

    if (large.call.compression && algorithm == large.choice)
        TRY(prove_roots(verification, large.call, algorithm));
    return prove_roots(verification, job_exact_call(verification->job, &large).call, algorithm);
}

static int prove(struct verification *verification, enum collective collective,
                 const struct algorithm *algorithm, struct range range)
{
    const char *name = collective_traits[collective].name;
    char sizes[80] = "never";
    /* Plans count blocks and not bytes, so these two share theirs, the costliest of all. */
    bool known = collective == ALLTOALLV && algorithm == verification->proved_alltoall &&
                 algorithm->write[ALLTOALLV] == algorithm->write[ALLTOALL];
    int code = known ? 0 : prove_sizes(verification, collective, algorithm);

    if (code && code != LCAL_ERROR_INTERNAL)
        return code;
    if (collective == ALLTOALL && !code)
        verification->proved_alltoall = algorithm;
    ++*(code ? &verification->flawed : &verification->proved);
    if (range.from != NOT_CHOSEN)
        snprintf(sizes, sizeof(sizes), "%s to %s", units_size(range.from).text,
                 units_size(range.to).text);
    output_text("%-15s %-13s %-21s %s%s\n", name, algorithm->name, sizes,
                code ? "FLAW: " : "proved", code ? error_text() : "");
    json_t *chosen = range.from == NOT_CHOSEN
                         ? json_null()
                         : json_pack("[II]", (json_int_t)range.from, (json_int_t)range.to);
    json_array_append_new(verification->proofs,
                          json_pack("{ss ss so ss?}", "collective", name, "algorithm",
                                    algorithm->name, "chosen_bytes", chosen, "flaw",
                                    code ? error_text() : NULL));
    return 0;
}

static int prove_collective(struct verification *verification, enum collective collective)
{
    const struct flags *flags = verification->job->flags;

    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        const struct algorithm *algorithm = algorithms[i];

        if (!algorithm->write[collective] || (flags->algorithm && flags->algorithm != algorithm))
            continue;
        struct range range = find_range(verification->job, collective, algorithm);
        if (range.from != NOT_CHOSEN || flags->algorithm || flags->every_algorithm)
            TRY(prove(verification, collective, algorithm, range));
    }
    return 0;
}

int verify_run(const struct job *job)
{
    const struct flags *flags = job->flags;
    bool every_root = flags->root == EVERY_ROOT ||
                      (flags->root == UNSET && flags->ranks <= MAX_RANKS_FOR_EVERY_ROOT);
    struct verification verification = {job, MAX(flags->root, 0), every_root ? flags->ranks : 1};
    const char *compression = options_compression_name(job->selector.compression);

    job_introduce(job);
    output_text(every_root ? "Roots: all\n" : "Root: rank %d\n", verification.first_root);
    output_set("root", every_root ? json_string("all") : json_integer(verification.first_root));
    if (job->selector.compression)
        output_text("Plans: exact, and compressed to %s where that applies\n", compression);
    output_set("compression", json_string(compression));
    verification.proofs = output_list("proofs");
    output_text("\n%-15s %-13s %-21s %s\n", "Collective", "Algorithm", "Chosen within", "Result");
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++)
        if (flags->collective == COLLECTIVE_COUNT || flags->collective == collective)
            TRY(prove_collective(&verification, collective));
    output_text("\n%d proved, %d flawed\n", verification.proved, verification.flawed);
    return verification.flawed ? FOUND_FAULT : 0;
}
