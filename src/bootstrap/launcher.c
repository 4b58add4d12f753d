#include "bootstrap/launcher.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/text.h"

enum { MAX_VARIABLES = 2, UNKNOWN = -1 };

/* The fields name environment variables, and may be null. */
struct launcher {
    const char *marker;                 /* set only in the processes that it starts */
    const char *global[MAX_VARIABLES];  /* tell launches apart, and are equal on all hosts */
    const char *on_host[MAX_VARIABLES]; /* the same, but may differ between hosts */
    const char *rank;
    const char *size;
    const char *local_size;
    const char *host_count;

    /* Where no variable tells launches apart, the process that set the marker does. This flag on
     * its command line, if it is there, has a value that is equal on all hosts. */
    const char *process_flag;
};

/* A launcher comes before those that it is often run inside of. */
static const struct launcher launchers[] = {
    /* torchrun. Each host counts only the restarts that it caused. */
    {.marker = "TORCHELASTIC_RUN_ID",
     .global = {"TORCHELASTIC_RUN_ID", "MASTER_PORT"},
     .on_host = {"TORCHELASTIC_RESTART_COUNT"},
     .rank = "RANK",
     .size = "WORLD_SIZE",
     .local_size = "LOCAL_WORLD_SIZE"},
    /* Open MPI */
    {.marker = "PMIX_NAMESPACE",
     .global = {"PMIX_NAMESPACE"},
     .rank = "OMPI_COMM_WORLD_RANK",
     .size = "OMPI_COMM_WORLD_SIZE",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    /* Open MPI without PMIx */
    {.marker = "OMPI_MCA_ess_base_jobid",
     .global = {"OMPI_MCA_ess_base_jobid"},
     .rank = "OMPI_COMM_WORLD_RANK",
     .size = "OMPI_COMM_WORLD_SIZE",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    /* Intel MPI */
    {.marker = "I_MPI_HYDRA_UUID",
     .global = {"I_MPI_HYDRA_UUID"},
     .rank = "PMI_RANK",
     .size = "PMI_SIZE",
     .local_size = "MPI_LOCALNRANKS"},
    /* MPICH's Hydra */
    {.marker = "PMI_FD",
     .on_host = {"PMI_KVSNAME"},
     .rank = "PMI_RANK",
     .size = "PMI_SIZE",
     .local_size = "MPI_LOCALNRANKS",
     .process_flag = "--control-port"},
    /* The same with -pmi-port */
    {.marker = "PMI_PORT", .on_host = {"PMI_PORT"}, .rank = "PMI_ID"},
    /* PALS */
    {.marker = "PALS_APID", .global = {"PALS_APID"}, .rank = "PALS_RANKID"},
    /* srun. A batch script has all of these but the step. */
    {.marker = "SLURM_STEP_ID",
     .global = {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     .rank = "SLURM_PROCID",
     .size = "SLURM_NTASKS",
     .host_count = "SLURM_STEP_NUM_NODES"},
};

_Static_assert(COUNT_OF(launchers) <= MAX_LAUNCHERS, "each has its place in a struct launch");

static const char *text_of(const char *variable)
{
    return (variable ? getenv(variable) : NULL) ?: "";
}

static int number_of(const char *variable)
{
    long long number;

    return text_to_integer(text_of(variable), 0, INT_MAX, &number) ? (int)number : UNKNOWN;
}

static bool is_present(const struct launcher *launcher)
{
    return *text_of(launcher->marker);
}

/* ---- The process that set a variable ---- */

static FILE *open_process_file(pid_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

/* 0 if there is none in sight. */
static pid_t parent_of(pid_t pid)
{
    FILE *file = open_process_file(pid, "stat");
    char line[256] = "";

    if (!file)
        return 0;
    size_t length = fread(line, 1, sizeof(line) - 1, file);
    fclose(file);
    const char *name_end = memrchr(line, ')', length);
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* Searches a process's file of strings that end in zeros. Returns 1 if it has `wanted`, and gives a
 * fingerprint of the string after that; 0 if it has not; and -1 if it may not be read, as for a
 * wrapper that is set-user-id. */
static int search(pid_t pid, const char *name, const char *wanted, uint64_t *following)
{
    FILE *file = open_process_file(pid, name);
    char *entry = NULL;
    size_t capacity = 0;
    bool found = false;

    if (!file)
        return -1;
    while (!found && getdelim(&entry, &capacity, '\0', file) > 0)
        found = strcmp(entry, wanted) == 0;
    if (found && following && getdelim(&entry, &capacity, '\0', file) > 0)
        *following = hash_add_text(1, entry);
    free(entry);
    fclose(file);
    return found;
}

/* The nearest ancestor that did not inherit it. Wrappers in between do no harm, even those that
 * close the descriptor which PMI_FD names. */
static pid_t setter_of(const char *variable)
{
    char setting[128];
    pid_t pid = getppid();

    snprintf(setting, sizeof(setting), "%s=%s", variable, text_of(variable));
    while (pid > 0 && search(pid, "environ", setting, NULL) != 0)
        pid = parent_of(pid);
    return pid;
}

/* ---- Fingerprints ---- */

static uint64_t add_variables(uint64_t hash, const char *const variables[MAX_VARIABLES])
{
    for (int i = 0; i < MAX_VARIABLES; i++)
        hash = hash_add_text(hash, text_of(variables[i]));
    return hash;
}

/* Containers that share a network may have equal process ids. 0 is a process outside them all. */
static uint64_t add_process(uint64_t hash, pid_t pid)
{
    struct stat namespace = {0};

    if (pid)
        stat("/proc/self/ns/pid", &namespace);
    return hash_add(hash_add(hash, pid), namespace.st_ino);
}

static struct launch_id identify(const struct launcher *launcher)
{
    struct launch_id id = {.global = *launcher->global ? add_variables(1, launcher->global) : 0};
    pid_t setter = 0;

    if (launcher->process_flag && is_present(launcher)) {
        setter = setter_of(launcher->marker);
        search(setter, "cmdline", launcher->process_flag, &id.global);
    }
    id.on_host = add_variables(id.global ?: add_process(1, setter), launcher->on_host);
    return id;
}

/* A launch of one process, such as a shell under `srun --pty`, may start many jobs. */
bool launcher_started_ranks(void)
{
    for (int i = 0; i < COUNT_OF(launchers); i++)
        if (is_present(&launchers[i]) && number_of(launchers[i].size) != 1)
            return true;
    return false;
}

/* What an outer launcher set is the same for all ranks of an inner one, so all of it counts. */
uint64_t launcher_host_id(void)
{
    uint64_t id = launcher_started_ranks() ? 1 : add_process(1, getsid(0));

    for (int i = 0; i < COUNT_OF(launchers); i++)
        id = hash_add(id, identify(&launchers[i]).on_host);
    return id;
}

/* ---- Across hosts ---- */

static enum launch_fit fit_of(const struct launcher *launcher, int rank, int size)
{
    int launched = number_of(launcher->size);

    if (launched != UNKNOWN && launched < size)
        return FIT_TOO_SMALL;
    if (launched == size && number_of(launcher->rank) == rank)
        return FIT_EXACT;
    bool on_one_host = launcher->local_size ? number_of(launcher->local_size) == launched
                                            : number_of(launcher->host_count) == 1;
    return on_one_host ? FIT_ONE_HOST : FIT_MANY_HOSTS;
}

void launcher_describe(uint64_t host, int rank, int size, struct launch *launch)
{
    *launch = (struct launch){.host = host};
    for (int i = 0; i < COUNT_OF(launchers); i++) {
        if (is_present(&launchers[i])) {
            launch->by[i] = identify(&launchers[i]);
            launch->by[i].fit = fit_of(&launchers[i], rank, size);
        }
    }
}

static bool differ_on_host(const struct launch *one, const struct launch *other)
{
    for (int i = 0; i < MAX_LAUNCHERS; i++)
        if (MIN(one->by[i].fit, other->by[i].fit) >= FIT_ONE_HOST &&
            one->by[i].on_host != other->by[i].on_host)
            return true;
    return false;
}

/* Only the launcher that fits best counts: one around it may have started each host by itself, and
 * the variables of another may be stale. */
static bool differ_across_hosts(const struct launch *one, const struct launch *other)
{
    int best = FIT_ONE_HOST;
    bool differ = false;

    for (int i = 0; i < MAX_LAUNCHERS; i++) {
        int fit = MIN(one->by[i].fit, other->by[i].fit);

        if (fit > best && one->by[i].global && other->by[i].global) {
            best = fit;
            differ = one->by[i].global != other->by[i].global;
        }
    }
    return differ;
}

/* A launch that is exactly the communicator has no room for a rank that its launcher never saw. */
static bool excludes(const struct launch *one, const struct launch *other)
{
    bool is_exact = false;

    for (int i = 0; i < MAX_LAUNCHERS; i++) {
        if (one->by[i].fit == FIT_EXACT && other->by[i].fit != FIT_NO_LAUNCHER)
            return false;
        is_exact |= one->by[i].fit == FIT_EXACT;
    }
    return is_exact;
}

bool launcher_tells_apart(const struct launch *one, const struct launch *other)
{
    return excludes(one, other) || excludes(other, one) ||
           (one->host == other->host ? differ_on_host(one, other)
                                     : differ_across_hosts(one, other));
}
