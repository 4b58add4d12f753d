#include "flags.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "units.h"

#define REFUSE(...) error_set(LCAL_ERROR_PARA_CHECK_FAIL, __VA_ARGS__)

static const struct {
    const char *name;
    const char *help;
} commands[COMMAND_COUNT] = {
    [SUMMARY] = {"summary", "what this machine offers, and what would hurt (the default)"},
    [ENV] = {"env", "the environment variables, and their values here"},
    [TOPO] = {"topo", "the job's levels, links and ring order"},
    [PLAN] = {"plan",
              "each algorithm's predicted time, the choice, its work, and one rank's steps"},
    [VERIFY] = {"verify", "prove the plans that the job could choose"},
    [SIMULATE] = {"simulate", "simulated time against size and number of hosts"},
    [STATUS] = {"status", "your running jobs on this host: who waits for whom, and who is late"},
};

enum key {
    HELP,
    JSON,
    RANKS,
    RANKS_PER_HOST,
    CORES,
    UNBOUND,
    SVG,
    COLLECTIVE,
    ALGORITHM,
    TYPE,
    OP,
    ROOT,
    SIZE,
    RANK,
    SIZES,
    HOSTS,
    LATENCY,
    OVERHEAD,
    BANDWIDTH,
    KEY_COUNT
};

enum {
    ANY = (1 << COMMAND_COUNT) - 1,
    JOBS = ANY - (1 << ENV) - (1 << STATUS),
    CALLS = 1 << PLAN | 1 << VERIFY | 1 << SIMULATE,
    FIRST_KEY = 256, /* for getopt_long, past the letters */
};

static const struct flag {
    unsigned commands;
    const char *name;
    const char *value;
    const char *help;
} table[KEY_COUNT] = {
    [HELP] = {ANY, "help", NULL, "print this text"},
    [JSON] = {ANY, "json", NULL, "print JSON instead of text"},
    [RANKS] = {JOBS, "ranks", "N", "the job's size (one host's ranks, or else 8)"},
    [RANKS_PER_HOST] = {JOBS, "ranks-per-host", "N", "hosts are filled in order (all on one)"},
    [CORES] = {JOBS, "cores", "N", "the cores that a host's ranks share (one each)"},
    [UNBOUND] = {JOBS, "unbound", NULL, "ranks on this machine are not each bound to a core"},
    [SVG] = {1 << TOPO, "svg", "FILE", "draw a picture too"},
    [COLLECTIVE] = {CALLS, "collective", "NAME", "(allreduce; verify takes them all)"},
    [ALGORITHM] = {CALLS, "algorithm", "NAME",
                   "this one and not the choice; or all, except in plan"},
    [TYPE] = {CALLS, "type", "NAME", "of the elements, such as bfp16 or int8 (fp32)"},
    [OP] = {CALLS, "op", "NAME", "of a reduction, such as avg or max (sum)"},
    [ROOT] = {CALLS, "root", "RANK", "(0); verify also takes all, its default up to 64 ranks"},
    [SIZE] = {1 << PLAN, "size", "SIZE", "of the larger buffer; K, M and G are binary (1M)"},
    [RANK] = {1 << PLAN, "rank", "RANK", "whose steps to show (0)"},
    [SIZES] = {1 << SIMULATE, "sizes", "LIST", "of the larger buffer (8,1K,64K,1M,16M)"},
    [HOSTS] = {1 << SIMULATE, "hosts", "LIST",
               "numbers of full hosts (1, 2, 4, ... up to the job)"},
    [LATENCY] = {1 << SIMULATE, "latency", "TIME", "one way between hosts, as in 2us or 1.5ms"},
    [OVERHEAD] = {1 << SIMULATE, "overhead", "TIME", "what each end spends on such a message"},
    [BANDWIDTH] = {1 << SIMULATE, "bandwidth", "RATE", "of a host's link, as in 100Gbit or 12.5GB"},
};

static void print_heading(unsigned mask)
{
    printf("\nFlags of%s", mask == ANY ? " every command" : "");
    for (int command = 0, shown = 0; mask != ANY && command < COMMAND_COUNT; command++)
        if (mask & 1 << command)
            printf("%s %s", shown++ ? "," : "", commands[command].name);
    printf(":\n");
}

void flags_print_help(void)
{
    printf("Usage: lccl-info [COMMAND] [FLAG]...\n"
           "Shows what LCCL would decide for a job, without starting one. The LCCL_ variables\n"
           "apply as they would to the job. Only status looks at jobs that run.\n"
           "Defaults are in parentheses.\n\nCommands:\n");
    for (int command = 0; command < COMMAND_COUNT; command++)
        printf("  %-10s%s\n", commands[command].name, commands[command].help);
    for (const struct flag *flag = table; flag < table + KEY_COUNT; flag++) {
        if (flag == table || flag->commands != flag[-1].commands)
            print_heading(flag->commands);
        int width = printf("  --%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", 23 - width, "", flag->help);
    }
    printf("\nCollectives:");
    for (int i = 0; i < COLLECTIVE_COUNT; i++)
        printf("%s%s", i % 7 ? " " : "\n  ", collective_traits[i].name);
    printf("\nAlgorithms:");
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        printf("%s%s", i ? " " : "\n  ", algorithms[i]->name);
    printf("\n\nThe exit status is 1 after a bad setting, a flaw or a failure, and 2 after a bad "
           "flag.\n");
}

static int read_integer(const char *word, int least, int most, int *value)
{
    long long read;

    if (!text_to_integer(word, least, most, &read))
        return REFUSE("'%.40s' is not a whole number from %d to %d", word, least, most);
    *value = (int)read;
    return 0;
}

static int read_size(const char *word, uint64_t *bytes)
{
    if (text_to_size(word, bytes) && *bytes <= MAX_SIZE)
        return 0;
    return REFUSE("'%.40s' is not a size such as 8, 64K or 2G, up to 1024G", word);
}

static int read_hosts(const char *word, uint64_t *hosts)
{
    int count;

    TRY(read_integer(word, 1, MAX_RANKS, &count));
    *hosts = count;
    return 0;
}

static int read_type(const char *word, HcclDataType *type)
{
    for (*type = 0; type_name(*type); ++*type)
        if (strcasecmp(word, type_name(*type)) == 0)
            return 0;
    return REFUSE("'%.40s' is not a type such as fp32, bfp16 or int8", word);
}

static int read_op(const char *word, HcclReduceOp *op)
{
    for (*op = 0; *op <= LCCL_REDUCE_BXOR; ++*op)
        if (op_name(*op) && strcasecmp(word, op_name(*op)) == 0)
            return 0;
    return REFUSE("'%.40s' is not an operator such as sum, avg or max", word);
}

static int read_list(char *words, int (*read)(const char *, uint64_t *), struct list *list)
{
    for (list->count = 0; words; list->count++) {
        if (list->count == MAX_ITEMS)
            return REFUSE("a list has at most %d items", MAX_ITEMS);
        TRY(read(strsep(&words, ","), &list->at[list->count]));
    }
    return 0;
}

static int read_flag(enum key key, char *value, struct flags *flags)
{
    switch (key) {
    case HELP:
        flags->help = true;
        return 0;
    case JSON:
        flags->json = true;
        return 0;
    case RANKS:
        return read_integer(value, 1, MAX_RANKS, &flags->ranks);
    case RANKS_PER_HOST:
        return read_integer(value, 1, MAX_LOCAL_RANKS, &flags->ranks_per_host);
    case CORES:
        return read_integer(value, 1, MAX_RANKS, &flags->cores);
    case UNBOUND:
        flags->unbound = true;
        return 0;
    case SVG:
        flags->svg = value;
        return 0;
    case COLLECTIVE:
        return collective_parse(value, &flags->collective);
    case ALGORITHM:
        flags->algorithm = NULL;
        flags->every_algorithm = strcasecmp(value, "all") == 0 && flags->command != PLAN;
        return flags->every_algorithm ? 0
                                      : algorithm_parse(value, COLLECTIVE_COUNT, &flags->algorithm);
    case TYPE:
        return read_type(value, &flags->type);
    case OP:
        return read_op(value, &flags->op);
    case ROOT:
        flags->root = EVERY_ROOT;
        return strcasecmp(value, "all") == 0 && flags->command == VERIFY
                   ? 0
                   : read_integer(value, 0, MAX_RANKS - 1, &flags->root);
    case SIZE:
        return read_size(value, &flags->size);
    case RANK:
        return read_integer(value, 0, MAX_RANKS - 1, &flags->rank);
    case SIZES:
        return read_list(value, read_size, &flags->sizes);
    case HOSTS:
        return read_list(value, read_hosts, &flags->hosts);
    case LATENCY:
        return units_read_time(value, &flags->latency);
    case OVERHEAD:
        return units_read_time(value, &flags->overhead);
    default:
        return units_read_rate(value, &flags->bandwidth);
    }
}

static int read_command(const char *word, enum command *command)
{
    for (*command = 0; *command < COMMAND_COUNT; ++*command)
        if (strcmp(word, commands[*command].name) == 0)
            return 0;
    return REFUSE("'%.40s' is not a command", word);
}

static int read_flags(int count, char **words, struct flags *flags)
{
    struct option options[KEY_COUNT + 1] = {0};

    for (int key = 0; key < KEY_COUNT; key++)
        options[key] =
            (struct option){table[key].name, table[key].value != NULL, NULL, FIRST_KEY + key};
    for (int found; (found = getopt_long(count, words, "+:h", options, NULL)) != -1;) {
        if (found == '?' && optopt && optopt < FIRST_KEY)
            return REFUSE("'-%c' is not a flag", optopt);
        if (found == '?' || found == ':')
            return REFUSE("'%.40s' %s", words[optind - 1],
                          found == ':' ? "needs a value"
                          : optopt     ? "takes no value"
                                       : "is not a flag");
        enum key key = found == 'h' ? HELP : found - FIRST_KEY;
        if (!(table[key].commands & 1 << flags->command))
            return REFUSE("--%s does not apply to %s", table[key].name,
                          commands[flags->command].name);
        if (read_flag(key, optarg, flags) != 0)
            return REFUSE("--%s: %s", table[key].name, error_text());
    }
    return optind < count ? REFUSE("'%.40s' is not a flag; a command comes first", words[optind])
                          : 0;
}

/* Fills in the job's defaults, and checks the flags against each other. */
static int reconcile(struct flags *flags)
{
    const struct algorithm *applicable;

    if (flags->hosts.count && flags->ranks && !flags->ranks_per_host)
        return REFUSE("--hosts sets the job's size; give --ranks-per-host instead of --ranks");
    flags->describes_job = flags->ranks || flags->ranks_per_host;
    flags->ranks = flags->ranks ?: flags->ranks_per_host ?: 8;
    flags->ranks_per_host = flags->ranks_per_host ?: flags->ranks;
    if (flags->ranks_per_host > MAX_LOCAL_RANKS)
        return REFUSE("a host takes at most %d ranks; give --ranks-per-host", MAX_LOCAL_RANKS);

    int smallest = flags->hosts.count ? MAX_RANKS : flags->ranks;
    for (int i = 0; i < flags->hosts.count; i++) {
        int ranks = (int)flags->hosts.at[i] * flags->ranks_per_host;

        if (ranks > MAX_RANKS)
            return REFUSE("--hosts: %d hosts make %d ranks, over the limit of %d",
                          (int)flags->hosts.at[i], ranks, MAX_RANKS);
        smallest = MIN(smallest, ranks);
    }
    if (MAX(flags->rank, flags->root) >= smallest)
        return REFUSE("there is no rank %d among %d", MAX(flags->rank, flags->root), smallest);
    if (flags->collective == COLLECTIVE_COUNT && flags->command != VERIFY)
        flags->collective = ALLREDUCE;
    bool reduces =
        flags->collective == COLLECTIVE_COUNT || collective_traits[flags->collective].reduces;
    if (reduces && !fold_find(flags->type, flags->op))
        return REFUSE("%s cannot be reduced with %s", type_name(flags->type), op_name(flags->op));
    return flags->algorithm
               ? algorithm_parse(flags->algorithm->name, flags->collective, &applicable)
               : 0;
}

int flags_read(int count, char **words, struct flags *flags)
{
    bool has_command = count > 1 && words[1][0] != '-';

    *flags = (struct flags){.collective = COLLECTIVE_COUNT,
                            .type = HCCL_DATA_TYPE_FP32,
                            .root = UNSET,
                            .size = MIB,
                            .sizes = {5, {8, KIB, 64 * KIB, MIB, 16 * MIB}},
                            .latency = UNSET,
                            .overhead = UNSET};
    if (has_command)
        TRY(read_command(words[1], &flags->command));
    TRY(read_flags(count - has_command, words + has_command, flags));
    return flags->help ? 0 : reconcile(flags);
}
