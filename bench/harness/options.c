#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"

enum { MAX_SIZES = 1 << 20, MAX_THREADS = 256, MAX_ROUND_MS = 10000, MAX_TIMEOUT = 1000000000 };
static const int64_t max_size = INT64_C(1) << 46;

enum {
    SIZES = UCHAR_MAX + 1,
    COLLECTIVE,
    PLACE,
    MEMORY,
    STREAM,
    ROUNDS,
    ROUND_MS,
    SHOW_CHOICE,
    COMPARE_MPI,
    COMPARE_TYPE,
    TUNE
};

/* For the flags of nccl-tests that mean nothing on a CPU. */
#define NO_EFFECT "changes nothing: "

static const struct flag {
    int key;
    const char *name;
    const char *value;
    const char *help;
} flags[] = {
    {'b', "minbytes", "SIZE", "first size of the larger buffer; K, M and G are binary (8)"},
    {'e', "maxbytes", "SIZE", "last size (32M)"},
    {'f', "stepfactor", "N", "multiply the size by N at each step (2)"},
    {'i', "stepbytes", "SIZE", "add SIZE at each step instead"},
    {SIZES, "sizes", "LIST", "exactly these sizes, such as 8,1K,16M"},
    {'d', "datatype", "LIST", "types, or all (float)"},
    {'o', "op", "LIST", "operators, or all (sum)"},
    {'r', "root", "RANK", "a rank, all, or rotate: the next rank at each call (rotate)"},
    {COLLECTIVE, "collective", "LIST", "collectives, or all (the program's own)"},
    {PLACE, "place", "LIST", "out, in, or all: out of place and in place (all)"},
    {MEMORY, "memory", "KIND", "malloc or device (malloc)"},
    {STREAM, "stream", NULL, "call on a created stream, and synchronise it each time"},
    {'y', "stream_null", "0|1", "0 is the same as --stream (1)"},
    {'t', "nthreads", "N", "N ranks in each process, as threads (1)"},
    {'g', "ngpus", "N", "N times as many of those (1)"},
    {'n', "iters", "N", "calls in a round (as many as take 3 ms, or --round-ms)"},
    {'m', "agg_iters", "N", "N times as many calls as -n gives (1)"},
    {ROUND_MS, "round-ms", "N", "aim at rounds of N ms, and extend any under half of that"},
    {ROUNDS, "rounds", "N", "rounds, whose median is shown (9; down to 3 for long calls)"},
    {'w', "warmup_iters", "N", "calls before the rounds (1)"},
    {'c', "check", "N", "check N calls and the last timed one; 0 checks none (1)"},
    {'a', "average", "0|1|2|3", "the time of rank 0, or the mean, least or greatest (3)"},
    {'N', "run_cycles", "N", "do it all N times; 0 for no end (1)"},
    {'T', "timeout", "SECONDS", "for a call that does not move; 0 for LCCL_TIMEOUT (0)"},
    {SHOW_CHOICE, "show-algorithm", NULL, "add columns for the algorithm and the backend"},
    {COMPARE_MPI, "compare-mpi", NULL, "time MPI's call too, in alternating rounds"},
    {COMPARE_TYPE, "compare-type", "TYPE", "time the same bytes as TYPE too, likewise"},
    {TUNE, "write-tuning", "FILE", "time every algorithm, and write FILE for LCCL_TUNING_FILE"},
    {'J', "output_file", "FILE", "write the results as JSON too"},
    {'z', "blocking", "N", NO_EFFECT "each call ends before the next begins"},
    {'p', "parallel_init", "N", NO_EFFECT "ranks always join side by side"},
    {'C', "report_cputime", "N", NO_EFFECT "all times are taken on the CPU"},
    {'G', "cudagraph", "N", NO_EFFECT "there are no CUDA graphs"},
    {'R', "local_register", "N", NO_EFFECT "buffers need no registering"},
    {'h', "help", NULL, "print this text"},
};
enum { FLAGS = sizeof(flags) / sizeof(flags[0]) };

/* Any table whose rows start with a name, and whose last name is null. */
struct names {
    const void *rows;
    size_t row_size;
};
#define NAMES(table) ((struct names){(table), sizeof((table)[0])})

static const char *const places[] = {"out", "in", NULL};
static const char *const memories[] = {"malloc", "device", NULL};

static const char *name_at(struct names names, int row)
{
    return *(const char *const *)((const char *)names.rows + row * names.row_size);
}

static const char *names_joined(struct names names)
{
    static char text[256];
    int length = 0;

    for (int row = 0; name_at(names, row); row++)
        length += snprintf(text + length, sizeof(text) - length, "%s%s", row ? ", " : "",
                           name_at(names, row));
    return text;
}

static _Noreturn void print_help(const char *collective)
{
    printf("Usage: %s [FLAG]...\n"
           "Times and checks LCCL's %s. Start it with mpirun, srun or torchrun, or alone with -t.\n"
           "Defaults are in parentheses. A LIST has commas between its items.\n\n",
           program_invocation_short_name, collective);
    for (const struct flag *flag = flags; flag < flags + FLAGS; flag++) {
        int width = flag->key <= UCHAR_MAX ? printf("  -%c, ", flag->key) : printf("      ");

        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", 28 - width, "", flag->help);
    }
    printf("\nCollectives: %s\n", names_joined(NAMES(collectives)));
    printf("Types: %s\n", names_joined(NAMES(types)));
    printf("Operators: %s\n", names_joined(NAMES(ops)));
    printf("\nThe exit status is 1 after a wrong value or a failure, and 2 after a bad flag.\n");
    exit(EXIT_SUCCESS);
}

static int parse_name(const char *what, const char *text, struct names names)
{
    for (int row = 0; name_at(names, row); row++)
        if (strcasecmp(text, name_at(names, row)) == 0)
            return row;
    fail(EXIT_USAGE, "%s cannot be '%s': choose from %s", what, text, names_joined(names));
}

static unsigned parse_names(const char *what, char *list, struct names names)
{
    unsigned chosen = 0;

    if (strcasecmp(list, "all") == 0) {
        for (int row = 0; name_at(names, row); row++)
            chosen |= 1U << row;
        return chosen;
    }
    while (list)
        chosen |= 1U << parse_name(what, strsep(&list, ","), names);
    return chosen;
}

int options_parse_integer(const char *what, const char *text, int least, int most)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end == text || *end || value < least || value > most)
        fail(EXIT_USAGE, "%s cannot be '%s': give a whole number from %d to %d", what, text, least,
             most);
    return (int)value;
}

static int64_t parse_size(const char *what, const char *text)
{
    static const char units[] = "KMG";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;

    if (unit) {
        bytes *= 1 << 10 * (unit - units + 1);
        end += 1 + (strcasecmp(end + 1, "B") == 0);
    }
    if (!isdigit((unsigned char)*text) || *end || bytes > (double)max_size)
        fail(EXIT_USAGE, "%s cannot be '%s': give a size such as 8, 64K, 1.5M or 2G, up to 65536G",
             what, text);
    return (int64_t)bytes;
}

static int parse_root(const char *what, const char *text)
{
    if (strcasecmp(text, "all") == 0)
        return ROOT_ALL;
    if (strcasecmp(text, "rotate") == 0 || strcmp(text, "-1") == 0)
        return ROOT_ROTATES;
    return options_parse_integer(what, text, 0, INT_MAX);
}

static void add_size(struct options *options, int64_t size)
{
    size_t bytes = (options->size_count + 1) * sizeof(size);

    if (options->size_count == MAX_SIZES)
        fail(EXIT_USAGE, "that makes over %d sizes: take larger steps", MAX_SIZES);
    options->sizes = fail_on_null(realloc(options->sizes, bytes), bytes);
    options->sizes[options->size_count++] = size;
}

/* -1 stands for a flag that was not given. */
struct range {
    int64_t first, last, factor, step;
};

/* What is combined once all flags are read. */
struct parts {
    struct range range;
    int ranks_a_thread;
    int calls_an_iteration;
};

static void add_range(struct options *options, struct range range)
{
    enum { USUAL_FIRST = 8, USUAL_LAST = 32 << 20 };

    if (options->size_count) {
        if (range.first >= 0 || range.last >= 0 || range.factor >= 0 || range.step >= 0)
            fail(EXIT_USAGE, "--sizes cannot be combined with -b, -e, -f or -i");
        return;
    }
    if (range.first < 0)
        range.first = range.last >= 0 && range.last < USUAL_FIRST ? range.last : USUAL_FIRST;
    if (range.last < 0)
        range.last = range.first > USUAL_LAST ? range.first : USUAL_LAST;
    if (range.factor < 0)
        range.factor = range.step < 0 ? 2 : 1;
    if (range.step < 0)
        range.step = 1 << 20; /* as nccl-tests steps under -f 1 */
    if (range.step == 0 && range.factor == 1)
        fail(EXIT_USAGE, "--stepbytes cannot be 0");
    if (range.first > range.last)
        fail(EXIT_USAGE, "--minbytes (%lld) is above --maxbytes (%lld)", (long long)range.first,
             (long long)range.last);
    for (int64_t size = range.first; size <= range.last;) {
        add_size(options, size);
        if (range.factor == 1)
            size += range.step;
        else
            size = size ? size * range.factor : 1;
    }
}

static void add_remark(struct options *options, const struct flag *flag)
{
    size_t length = strlen(options->remarks);

    if (!strstr(options->remarks, flag->help))
        snprintf(options->remarks + length, sizeof(options->remarks) - length, "# -%c %s\n",
                 flag->key, flag->help);
}

static void apply_flag(struct options *options, struct parts *parts, const struct flag *flag,
                       char *value)
{
    struct range *range = &parts->range;
    char what[32];

    snprintf(what, sizeof(what), "--%s", flag->name);
    if (flag->value && !*value)
        fail(EXIT_USAGE, "%s needs a value", what);
    switch (flag->key) {
    case 'b':
        range->first = parse_size(what, value);
        break;
    case 'e':
        range->last = parse_size(what, value);
        break;
    case 'f':
        range->factor = options_parse_integer(what, value, 1, 1 << 16);
        break;
    case 'i':
        range->step = parse_size(what, value);
        break;
    case SIZES:
        while (value)
            add_size(options, parse_size(what, strsep(&value, ",")));
        break;
    case 'd':
        options->types = parse_names(what, value, NAMES(types));
        break;
    case 'o':
        options->ops = parse_names(what, value, NAMES(ops));
        break;
    case 'r':
        options->root = parse_root(what, value);
        break;
    case COLLECTIVE:
        options->collectives = parse_names(what, value, NAMES(collectives));
        break;
    case PLACE:
        options->places = parse_names(what, value, NAMES(places));
        break;
    case MEMORY:
        options->device_memory = parse_name(what, value, NAMES(memories));
        break;
    case STREAM:
        options->stream = true;
        break;
    case 't':
        options->threads = options_parse_integer(what, value, 1, MAX_THREADS);
        break;
    case 'g':
        parts->ranks_a_thread = options_parse_integer(what, value, 1, MAX_THREADS);
        break;
    case 'y':
        options->stream = !options_parse_integer(what, value, 0, 1);
        break;
    case 'm':
        parts->calls_an_iteration = options_parse_integer(what, value, 1, INT_MAX);
        break;
    case 'a':
        options->average = options_parse_integer(what, value, AVERAGE_FIRST_RANK, AVERAGE_GREATEST);
        break;
    case 'N':
        options->cycles = options_parse_integer(what, value, 0, INT_MAX);
        break;
    case 'T':
        options->timeout = options_parse_integer(what, value, 0, MAX_TIMEOUT);
        break;
    case SHOW_CHOICE:
        options->shows_choice = true;
        break;
    case 'n':
        options->calls = options_parse_integer(what, value, 1, INT_MAX);
        break;
    case ROUNDS:
        options->rounds = options_parse_integer(what, value, 1, MAX_ROUNDS);
        break;
    case ROUND_MS:
        options->round_seconds = options_parse_integer(what, value, 1, MAX_ROUND_MS) * 1e-3;
        options->extend_rounds = true;
        break;
    case 'w':
        options->warmup_calls = options_parse_integer(what, value, 0, INT_MAX);
        break;
    case 'c':
        options->checked_calls = options_parse_integer(what, value, 0, INT_MAX);
        break;
    case COMPARE_MPI:
        options->compare_mpi = true;
        break;
    case COMPARE_TYPE:
        options->compare_type = &types[parse_name(what, value, NAMES(types))];
        break;
    case TUNE:
        options->tuning_file = value;
        break;
    case 'J':
        options->json_file = value;
        break;
    default:
        options_parse_integer(what, value, 0, INT_MAX);
        add_remark(options, flag);
    }
}

static void combine_parts(struct options *options, const struct parts *parts)
{
    options->threads *= parts->ranks_a_thread;
    if (options->threads > MAX_THREADS)
        fail(EXIT_USAGE, "-t and -g make %d ranks in a process, over the limit of %d",
             options->threads, MAX_THREADS);
    if (__builtin_mul_overflow(options->calls, parts->calls_an_iteration, &options->calls))
        fail(EXIT_USAGE, "-n and -m make over %d calls in a round", INT_MAX);
    add_range(options, parts->range);
}

static void check_reduction(const struct options *options)
{
    for (const struct type *type = types; type->name; type++)
        for (const struct op *op = ops; op->name; op++)
            if (options_has(options->types, type - types) && options_has(options->ops, op - ops) &&
                op_accepts(op, type))
                return;
    fail(EXIT_USAGE, "no chosen --op applies to a chosen --datatype: band, bor and bxor take "
                     "integers, and int128 and the 8-bit floats cannot be reduced");
}

static void check_combinations(const struct options *options)
{
    bool tune = options->tuning_file;

    if (options->compare_mpi + (options->compare_type != NULL) + tune > 1)
        fail(EXIT_USAGE, "choose one of --compare-mpi, --compare-type and --write-tuning");
    if (options->compare_mpi && !collectives[0].mpi)
        fail(EXIT_USAGE, "--compare-mpi needs a build with MPI: install one and build again");
    if (tune && (__builtin_popcount(options->types) > 1 || __builtin_popcount(options->ops) > 1 ||
                 __builtin_popcount(options->places) > 1 || options->root == ROOT_ALL))
        fail(EXIT_USAGE, "--write-tuning takes a single --datatype, --op, --root and --place");
    if (tune && options->cycles != 1)
        fail(EXIT_USAGE, "--write-tuning takes a single cycle");
    for (int i = 1; tune && i < options->size_count; i++)
        if (options->sizes[i] < options->sizes[i - 1])
            fail(EXIT_USAGE, "--write-tuning needs --sizes in rising order");
    for (int row = 0; collectives[row].name; row++) {
        bool alone = options->collectives == 1U << row;

        if (options_has(options->collectives, row) && collectives[row].reduces)
            check_reduction(options);
        if (alone && tune && collectives[row].point_to_point)
            fail(EXIT_USAGE, "%s has no algorithms to tune", collectives[row].name);
        if (alone && options->places == 1U << IN_PLACE && collectives[row].two_buffers)
            fail(EXIT_USAGE, "%s cannot be in place", collectives[row].name);
    }
}

/* Gives null after the last flag. */
static const struct flag *next_flag(int argc, char **argv)
{
    struct option long_flags[FLAGS + 1] = {0};
    char short_flags[2 * FLAGS + 1] = "";
    char *end = short_flags;
    int key;

    for (int i = 0; i < FLAGS; i++) {
        long_flags[i] = (struct option){flags[i].name, flags[i].value != NULL, NULL, flags[i].key};
        if (flags[i].key <= UCHAR_MAX)
            end += sprintf(end, "%c%s", flags[i].key, flags[i].value ? ":" : "");
    }
    key = getopt_long(argc, argv, short_flags, long_flags, NULL);
    for (int i = 0; i < FLAGS; i++)
        if (flags[i].key == key)
            return &flags[i];
    if (key != -1)
        fail(EXIT_USAGE, "--help lists the flags"); /* getopt has named the bad one */
    if (optind < argc)
        fail(EXIT_USAGE, "'%s' is not a flag: --help lists them", argv[optind]);
    return NULL;
}

struct options options_parse(int argc, char **argv, const char *collective)
{
    struct options options = {
        .collectives = 1U << parse_name("the collective", collective, NAMES(collectives)),
        .types = 1U << parse_name("the type", "float", NAMES(types)),
        .ops = 1U << parse_name("the operator", "sum", NAMES(ops)),
        .root = ROOT_ROTATES,
        .threads = 1,
        .cycles = 1,
        .average = AVERAGE_GREATEST,
        .round_seconds = 0.003,
        .warmup_calls = 1,
        .checked_calls = 1,
    };
    struct parts parts = {{-1, -1, -1, -1}, 1, 1};

    for (const struct flag *flag; (flag = next_flag(argc, argv));) {
        if (flag->key == 'h')
            print_help(collective);
        apply_flag(&options, &parts, flag, optarg);
    }
    if (!options.places)
        options.places = 1U << OUT_OF_PLACE | (options.tuning_file ? 0 : 1U << IN_PLACE);
    combine_parts(&options, &parts);
    check_combinations(&options);
    return options;
}
