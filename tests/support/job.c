#include "support/job.h"

#include <dlfcn.h>
#include <limits.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "collectives/algorithms/algorithm.h"
#include "support/network.h"

enum { USUAL_SECONDS = 60, POLL_MICROSECONDS = 200, ENDED = INT_MAX };

struct shared {
    _Alignas(64) char scratch[JOB_SCRATCH_BYTES];
    atomic_int barriers[JOB_MAX_RANKS]; /* how many each rank has reached, or ENDED */
    pid_t pids[JOB_MAX_RANKS];
    LcalUniqueId id;
};

static const char *const backend_names[] = {"window", "fabric", "mixed"};
static struct shared *shared;
static char speaker[64] = "the test";

void __lsan_do_leak_check(void) __attribute__((weak));

void check_fail(const char *file, int line, const char *format, ...)
{
    char message[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "%s:%d: %s: %s\n", file, line, speaker, message);
    _exit(EXIT_FAILURE);
}

int job_host(const struct job *job, int rank)
{
    if (job->backend != JOB_MIXED)
        return job->namespaces ? rank : 0;
    return job->hosts ? job->hosts[rank] : rank / 2;
}

void rank_barrier(const struct rank *self)
{
    int reached = ++shared->barriers[self->rank];

    for (int rank = 0; rank < self->size; rank++)
        while (shared->barriers[rank] < reached)
            usleep(POLL_MICROSECONDS);
}

pid_t rank_pid(const struct rank *self, int rank)
{
    CHECK(rank < self->size);
    return shared->pids[rank];
}

LcalUniqueId rank_share_id(const struct rank *self, int maker)
{
    if (self->rank == maker)
        CHECK_OK(LcalGetUniqueId(&shared->id, 0));
    rank_barrier(self);
    LcalUniqueId id = shared->id;
    rank_barrier(self);
    return id;
}

LcalCommPtr rank_join(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRank(rank_share_id(self, 0), self->size, self->rank, &comm));
    return comm;
}

void rank_for_each_algorithm(const struct rank *self,
                             void (*use)(const struct rank *self, LcalCommPtr comm))
{
    for (int i = 0; i <= ALGORITHM_COUNT; i++) {
        setenv("LCCL_ALGO", i < ALGORITHM_COUNT ? algorithms[i]->name : "auto", true);
        LcalCommPtr comm = rank_join(self);

        use(self, comm);
        CHECK_OK(LcclCommDestroy(comm));
    }
}

static void set_number(const char *name, int number)
{
    char text[16];

    snprintf(text, sizeof(text), "%d", number);
    setenv(name, text, true);
}

static void set_environment(const struct job *job, int rank)
{
    set_number("LCCL_JOB_ID", getppid());
    setenv("LCCL_SOCKET_IFNAME", job->namespaces ? NETWORK_INTERFACE : "lo", true);
    setenv("LCCL_BACKEND", job->backend == JOB_MIXED ? "auto" : backend_names[job->backend], true);
    if (job->backend == JOB_MIXED || job->namespaces)
        set_number("LCCL_HOSTID", job_host(job, rank));
    for (const char *const *entry = job->environment; entry && *entry; entry++) {
        char *rest;
        long only = strtol(*entry, &rest, 10);

        if (rest == *entry)
            putenv(rest);
        else if (only == rank)
            putenv(rest + 1);
    }
}

static void die_with(pid_t parent)
{
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent);
}

static pid_t start_rank(void (*body)(const struct rank *self), const struct job *job, int rank)
{
    struct rank self = {rank, job->size, job, job->argument, shared->scratch};
    pid_t parent = getpid();
    pid_t pid = fork();

    CHECK(pid >= 0);
    if (pid)
        return pid;
    die_with(parent);
    snprintf(speaker, sizeof(speaker), "rank %d of %d (%s)", rank, job->size,
             backend_names[job->backend]);
    shared->pids[rank] = getpid();
    if (job->namespaces)
        network_enter(job_host(job, rank));
    set_environment(job, rank);
    rank_barrier(&self);
    body(&self);
    /* After fork it warns that the parent's thread "was not suspended", which does no harm. */
    if (__lsan_do_leak_check)
        __lsan_do_leak_check();
    _exit(EXIT_SUCCESS);
}

static bool ended_well(const struct job *job, int rank, int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status) == EXIT_SUCCESS;
    if (WTERMSIG(status) == SIGKILL && job->victims >> rank & 1)
        return true;
    dprintf(STDERR_FILENO, "rank %d of %d (%s): %s\n", rank, job->size, backend_names[job->backend],
            strsignal(WTERMSIG(status)));
    return false;
}

/* Until only victims are left, or a rank fails. */
static bool await_ranks(const struct job *job, const pid_t *pids)
{
    time_t deadline = time(NULL) + (job->seconds ? job->seconds : USUAL_SECONDS);
    uint64_t running = UINT64_MAX >> (JOB_MAX_RANKS - job->size);
    uint64_t awaited = running & ~job->victims ? ~job->victims : running;

    while (running & awaited) {
        int status;

        if (time(NULL) > deadline) {
            dprintf(STDERR_FILENO, "rank %d of %d (%s) was still running at the deadline\n",
                    __builtin_ctzll(running & awaited), job->size, backend_names[job->backend]);
            return false;
        }
        usleep(10 * POLL_MICROSECONDS);
        for (int rank = 0; rank < job->size; rank++) {
            if (!(running >> rank & 1) || waitpid(pids[rank], &status, WNOHANG) <= 0)
                continue;
            running &= ~(UINT64_C(1) << rank);
            shared->barriers[rank] = ENDED;
            if (!ended_well(job, rank, status))
                return false;
        }
    }
    return true;
}

/* In a process of its own, which owns the namespaces and whose id names the job. */
static bool supervise(void (*body)(const struct rank *self), const struct job *job)
{
    pid_t pids[JOB_MAX_RANKS];

    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    for (int rank = 0; rank < job->size; rank++)
        pids[rank] = start_rank(body, job, rank);
    bool passed = await_ranks(job, pids);
    for (int rank = 0; rank < job->size; rank++)
        if (shared->barriers[rank] != ENDED)
            kill(pids[rank], SIGKILL);
    while (wait(NULL) > 0)
        continue;
    return passed;
}

static bool configures_libfabric(const struct job *job)
{
    for (const char *const *entry = job->environment; entry && *entry; entry++)
        if (strstr(*entry, "FI_"))
            return true;
    return false;
}

/* Loading libfabric takes 0.3 s and starting its providers about as long, so a test does both once
 * for all its ranks. Providers read their settings as they start, and may install signal handlers.
 */
static void load_libfabric(const struct job *job)
{
    struct sigaction handlers[SIGSYS];
    __typeof__(fi_getparams) *list_settings;
    __typeof__(fi_freeparams) *free_settings;
    struct fi_param *settings;
    int count;

    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &handlers[number]);
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    CHECK_THAT(library, "%s", dlerror());
    *(void **)&list_settings = dlsym(library, "fi_getparams");
    *(void **)&free_settings = dlsym(library, "fi_freeparams");
    if (!configures_libfabric(job) && list_settings(&settings, &count) == 0)
        free_settings(settings);
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, &handlers[number], NULL);
}

bool job_run(void (*body)(const struct rank *self), struct job job)
{
    pid_t test = getpid();
    int hosts = 0;
    int status;

    CHECK(job.size >= 1 && job.size <= JOB_MAX_RANKS);
    for (int rank = 0; rank < job.size; rank++)
        hosts = job_host(&job, rank) < hosts ? hosts : job_host(&job, rank) + 1;
    if (job.backend != JOB_WINDOW && !job.cold_fabric)
        load_libfabric(&job);
    fflush(NULL);
    pid_t supervisor = fork();
    if (supervisor == 0) {
        if (job.namespaces)
            CHECK_THAT(network_make(hosts), "cannot make a network of %d hosts", hosts);
        die_with(test);
        _exit(supervise(body, &job) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return supervisor > 0 && waitpid(supervisor, &status, 0) == supervisor && status == 0;
}
