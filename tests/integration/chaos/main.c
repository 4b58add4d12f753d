/* Draws whole programs, runs each with a fault, and stops at the first that breaks the promise.
 *
 *     test_chaos                 the fixed seeds, as CTest runs it
 *     test_chaos SEED            replays that one, and prints its program
 *     test_chaos SEED MINUTES    from that one on, for so long
 *
 * A seed fixes the program and its fault, but not the timing: a failure may take several runs. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "integration/chaos/run.h"

enum { FIXED_SEEDS = 60 };

static struct program program;
static struct model model;

static struct {
    long programs, verified, failed_ranks, shrunk_ranks;
    long faults[FAULT_KINDS];
    long steps[STEP_KINDS];
} totals;

static void count(const struct outcome *outcomes)
{
    totals.programs++;
    totals.faults[program.fault.kind]++;
    for (int rank = 0; rank < program.size; rank++) {
        totals.verified += outcomes[rank].verified;
        totals.failed_ranks += outcomes[rank].code != 0;
        totals.shrunk_ranks += outcomes[rank].shrank;
        for (int kind = 0; kind < STEP_KINDS; kind++)
            totals.steps[kind] += outcomes[rank].steps_taken[kind];
    }
}

static void print_counts(const char *title, const char *const *names, const long *counts, int kinds)
{
    printf("%s:", title);
    for (int kind = 0; kind < kinds; kind++)
        printf(" %s %ld%s", names[kind], counts[kind], kind + 1 < kinds ? "," : "\n");
}

static void print_totals(void)
{
    printf("%ld programs; %ld results equalled the model; %ld ranks saw a failure, %ld shrank\n",
           totals.programs, totals.verified, totals.failed_ranks, totals.shrunk_ranks);
    print_counts("faults", fault_names, totals.faults, FAULT_KINDS);
    print_counts("operations of all ranks", step_names, totals.steps, STEP_KINDS);
}

static void print_outcomes(const struct outcome *outcomes)
{
    for (int rank = 0; rank < program.size; rank++) {
        const struct outcome *outcome = &outcomes[rank];

        printf("r%d: %s, at step %d", rank, outcome->activity, outcome->step);
        if (outcome->code)
            printf("; step %d gave %d, '%s'", outcome->failed_step, outcome->code,
                   outcome->message);
        putchar('\n');
    }
}

static bool try_seed(uint64_t seed, struct outcome *outcomes, bool always_print)
{
    program_draw(&program, seed);
    model_run(&model, &program);

    bool passed = run_program(&(struct run){&program, &model, outcomes});
    model_free(&model);
    count(outcomes);
    if (!passed || always_print) {
        program_print(&program, stdout);
        print_outcomes(outcomes);
    }
    if (!passed)
        printf("seed %" PRIu64 " failed; to run it alone: test_chaos %" PRIu64 "\n", seed, seed);
    return passed;
}

static uint64_t parse_number(const char *text)
{
    char *end;

    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    CHECK_THAT(*text >= '0' && *text <= '9' && !*end && !errno, "'%s' is not a whole number", text);
    return number;
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc <= 3, "usage: test_chaos [SEED [MINUTES]]");

    uint64_t seed = argc > 1 ? parse_number(argv[1]) : 1;
    uint64_t minutes = argc > 2 ? parse_number(argv[2]) : 0;
    time_t start = time(NULL);
    struct outcome *outcomes = mmap(NULL, MAX_RANKS * sizeof(*outcomes), PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool passed;

    CHECK(outcomes != MAP_FAILED);
    do
        passed = try_seed(seed++, outcomes, argc == 2);
    while (passed &&
           (argc > 1 ? (uint64_t)(time(NULL) - start) / 60 < minutes : seed <= FIXED_SEEDS));
    print_totals();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
