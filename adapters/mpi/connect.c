/* The ranks agree through the MPI's own blocking collectives. Open MPI would mix up nonblocking
 * ones with those that it makes for an MPI_Comm_idup that is under way. */
#include "connect.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* An init takes as long as thousands of small calls. So only a process's first communicators get
 * one at once, and a later one when it has done about that much work. A call counts for one, and
 * for one more with each page. No clock is asked, so that a rerun rounds its sums alike. */
enum { FREE_CONNECTIONS = 8, WORK_FOR_CONNECTION = 1 << 14, BYTES_A_WORK = 4096 };

enum {
    MAX_CONNECTED = 32,
    DESCRIPTORS_FOR_INIT = 32,
    INIT_SECONDS = 30, /* all ranks begin together */
    WINDOW_BYTES = 4096,
    POLL_NANOSECONDS = 1000000,
};

/* In a vote the least wins. */
enum method { STAY_WITH_MPI, BY_INIT, BY_SPLIT };

static struct mpi_collectives mpi;
static struct shadow *world;
static MPI_Comm silent = MPI_COMM_NULL; /* on which nothing is ever sent */
static bool is_deterministic;
static atomic_bool has_failed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shadow *connected;
static atomic_int connected_now;
static atomic_int connected_ever;
static _Atomic uint64_t taken_by_former;

void mpi_progress(void *unused)
{
    (void)unused;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, silent, &(int){0}, MPI_STATUS_IGNORE);
}

static int least_of_all(const struct shadow *shadow, int own)
{
    int least = 0;

    mpi.allreduce(&own, &least, 1, MPI_INT, MPI_MIN, shadow->comm);
    return least;
}

/* Collective. `obstacle` is empty on the ranks that have met none. */
static bool all_succeed(const struct shadow *shadow, const char *obstacle)
{
    int first = least_of_all(shadow, *obstacle ? shadow->rank : INT_MAX);

    if (first == shadow->rank)
        LcalLog(LCAL_LOG_WARN, "MPI keeps the calls of %s, since LCCL cannot start on rank %d: %s",
                shadow == world ? "this job" : "a communicator", first, obstacle);
    return first == INT_MAX;
}

/* ---- Making a communicator ---- */

struct attempt {
    struct shadow *shadow;
    LcalUniqueId id;
    char obstacle[1024];
};

static bool check(struct attempt *attempt, int code)
{
    if (code && !*attempt->obstacle)
        snprintf(attempt->obstacle, sizeof(attempt->obstacle), "%s", LcalGetLastError());
    return !code;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value;
}

/* The barrier tries the links between hosts, while the job can still do without them. */
static void *init(void *argument)
{
    struct attempt *attempt = argument;
    struct shadow *shadow = attempt->shadow;
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;

    config.id = &attempt->id;
    config.windowBytes = WINDOW_BYTES;
    config.initTimeout = is_set("LCCL_INIT_TIMEOUT") ? 0 : INIT_SECONDS;
    if (check(attempt,
              LcalCommInitRankConfig(shadow->size, shadow->rank, &config, &shadow->lccl))) {
        LcalCommSetCallTimeout(shadow->lccl, INIT_SECONDS);
        check(attempt, LcclBarrier(shadow->lccl, NULL));
        LcalCommSetCallTimeout(shadow->lccl, 0);
    }
    return NULL;
}

/* A peer may need this rank's MPI to get the id, so another thread does the waiting in init. */
static void init_beside_mpi(struct attempt *attempt)
{
    struct shadow *shadow = attempt->shadow;
    pthread_t thread;
    struct timespec until;

    if (shadow->rank == 0)
        check(attempt, LcalGetUniqueId(&attempt->id, 0));
    mpi.bcast(&attempt->id, sizeof(attempt->id), MPI_BYTE, 0, shadow->comm);
    if (pthread_create(&thread, NULL, init, attempt) != 0) {
        init(attempt);
        return;
    }
    do {
        mpi_progress(NULL);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + POLL_NANOSECONDS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + POLL_NANOSECONDS) % 1000000000;
    } while (pthread_timedjoin_np(thread, NULL, &until) != 0);
}

static int destroy(struct shadow *shadow)
{
    int code = shadow->lccl ? LcclCommDestroy(shadow->lccl) : 0;

    free(shadow->layouts);
    shadow->layouts = NULL;
    shadow->lccl = NULL;
    return code;
}

static bool make_connection(struct shadow *shadow, enum method method)
{
    struct attempt attempt = {shadow};

    if (method == BY_SPLIT)
        check(&attempt, LcalCommSplit(world->lccl, 0, shadow->rank, &shadow->lccl));
    else
        init_beside_mpi(&attempt);
    if (!(shadow->layouts = calloc(shadow->size, 4 * sizeof(int64_t))))
        snprintf(attempt.obstacle, sizeof(attempt.obstacle), "there is no memory");
    if (!all_succeed(shadow, attempt.obstacle)) {
        destroy(shadow);
        has_failed = shadow->is_excluded = true;
        return false;
    }
    LcalCommSetWaitCallback(shadow->lccl, mpi_progress, NULL);
    if (!is_set("LCCL_TIMEOUT"))
        LcalCommSetTimeout(shadow->lccl, 1e9); /* MPI waits for ever */

    pthread_mutex_lock(&lock);
    shadow->next = connected;
    connected = shadow;
    pthread_mutex_unlock(&lock);
    connected_now++;
    connected_ever++;
    return true;
}

/* ---- The world ---- */

/* The program may then pass buffers that the CPU cannot read. */
static bool may_use_gpus(void)
{
    static const char *const kinds[][2] = {{"MPIX_Query_cuda_support", "/dev/nvidiactl"},
                                           {"MPIX_Query_rocm_support", "/dev/kfd"},
                                           {"MPIX_Query_hip_support", "/dev/kfd"},
                                           {"MPIX_Query_ze_support", "/dev/dri"}};

    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
        int (*is_supported)(void) = dlsym(RTLD_DEFAULT, kinds[i][0]);

        if (is_supported && access(kinds[i][1], F_OK) == 0 && is_supported())
            return true;
    }
    return false;
}

/* A rank with a bad setting would not come to an init, and the others would wait for it. */
static void try_alone(struct attempt *attempt)
{
    LcalCommPtr alone;
    LcalCommArgs *args;

    if (!check(attempt, LcalCommInitThread(0, 1, "liblcal_mpi.so", &alone)))
        return;
    LcalGetCommArgsHost(alone, &args);
    is_deterministic = args->extraFlag & LCAL_FLAG_DETERMINISTIC;
    LcclCommDestroy(alone);
}

bool connect_world(struct shadow *shadow, struct mpi_collectives collectives)
{
    struct attempt attempt = {world = shadow};

    mpi = collectives;
    try_alone(&attempt);
    if (shadow->size == 1)
        return false;
    if (may_use_gpus())
        snprintf(attempt.obstacle, sizeof(attempt.obstacle), "its MPI takes buffers on GPUs");
    return all_succeed(shadow, attempt.obstacle) &&
           PMPI_Comm_dup(MPI_COMM_WORLD, &silent) == MPI_SUCCESS &&
           make_connection(shadow, BY_INIT);
}

/* ---- Other communicators ---- */

/* A process that was spawned or connected to may not have the preload. Comparing groups may take
 * time in the square of their size, but a duplicate of the world usually has the very same one. */
static bool is_within_world(MPI_Comm comm)
{
    MPI_Group own, all, strangers = MPI_GROUP_EMPTY;
    int count = 1;

    PMPI_Comm_group(comm, &own);
    PMPI_Comm_group(MPI_COMM_WORLD, &all);
    if (own != all)
        PMPI_Group_difference(own, all, &strangers);
    PMPI_Group_size(strangers, &count);
    if (strangers != MPI_GROUP_EMPTY)
        PMPI_Group_free(&strangers);
    PMPI_Group_free(&all);
    PMPI_Group_free(&own);
    return count == 0;
}

/* Half of them are left to the program and its MPI. */
static bool has_descriptors_to_spare(void)
{
    DIR *folder = opendir("/proc/self/fd");
    struct rlimit limit = {0};
    rlim_t needed = DESCRIPTORS_FOR_INIT;

    if (!folder)
        return false;
    while (readdir(folder))
        needed++;
    closedir(folder);
    getrlimit(RLIMIT_NOFILE, &limit);
    return needed <= limit.rlim_cur / 2;
}

/* A split is quicker and keeps no descriptors, but costs a copy between hosts. It is a collective
 * of the world's, so it needs all ranks, and no other thread that could be making one. */
static bool can_split(const struct shadow *shadow)
{
    int threads = MPI_THREAD_MULTIPLE;

    PMPI_Query_thread(&threads);
    return shadow->size == world->size && threads != MPI_THREAD_MULTIPLE && !world->error;
}

static enum method propose(const struct shadow *shadow, bool is_needed)
{
    bool is_worthwhile = shadow->work >= WORK_FOR_CONNECTION || connected_ever <= FREE_CONNECTIONS;

    if (has_failed || !(is_needed || (is_worthwhile && connected_now < MAX_CONNECTED)) ||
        !has_descriptors_to_spare())
        return STAY_WITH_MPI;
    return is_needed && can_split(shadow) ? BY_SPLIT : BY_INIT;
}

bool shadow_consider_connecting(struct shadow *shadow, int64_t bytes, bool rounds)
{
    static atomic_bool has_warned;
    bool is_needed = rounds && is_deterministic;

    if (!shadow->has_voted && !is_within_world(shadow->comm)) {
        shadow->is_excluded = true;
        return false;
    }
    shadow->work += 1 + bytes / BYTES_A_WORK;
    if (shadow->has_voted && !is_needed && shadow->work < WORK_FOR_CONNECTION)
        return false;

    enum method method = least_of_all(shadow, propose(shadow, is_needed));
    shadow->has_voted = true;
    shadow->work = 0;
    if (method != STAY_WITH_MPI)
        return make_connection(shadow, method);
    if (is_needed && shadow->rank == 0 && !atomic_exchange(&has_warned, true))
        LcalLog(LCAL_LOG_WARN, "a communicator's sums are left to MPI, and are not deterministic: "
                               "an init has failed, or a rank needs a higher `ulimit -n`");
    return false;
}

/* ---- The end ---- */

/* A mismatch in the last calls may show only now. */
void disconnect(struct shadow *shadow)
{
    if (!shadow->lccl)
        return;
    pthread_mutex_lock(&lock);
    struct shadow **place = &connected;
    while (*place != shadow)
        place = &(*place)->next;
    *place = shadow->next;
    pthread_mutex_unlock(&lock);
    connected_now--;
    taken_by_former += shadow->taken;

    int code = destroy(shadow);
    shadow->is_excluded = true;
    if (code && !shadow->error)
        shadow_fail_with(shadow, code);
}

uint64_t disconnect_all(void)
{
    while (connected)
        disconnect(connected);
    if (silent != MPI_COMM_NULL)
        PMPI_Comm_free(&silent);
    return taken_by_former;
}
