#include "job.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "lcal_ext.h"

#ifdef BENCH_MPI
#include <mpi.h>
#endif

/* The innermost first: mpirun and torchrun are often started inside a Slurm job. */
static const struct launcher {
    const char *name;
    const char *rank;
    const char *ranks;
    const char *mark; /* tells it from another that sets the same two */
    bool mpi;
} launchers[] = {
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL, true},
    {"mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", true},
    {"torchrun", "RANK", "WORLD_SIZE", NULL, false},
    {"srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_ID", false}, /* not a batch script */
    {0},
};

/* Scripts for nccl-tests count on srun's MPI plug-in to bring the hosts together. */
static bool srun_needs_mpi(void)
{
    const char *hosts = getenv("SLURM_STEP_NUM_NODES");

    if (getenv("LCAL_COMM_ID") || !hosts || strcmp(hosts, "1") == 0)
        return false;
    if (!collectives[0].mpi || !(getenv("PMIX_RANK") || getenv("PMI_RANK")))
        fail(EXIT_USAGE, "the step has %s hosts, which cannot find each other: set LCAL_COMM_ID%s",
             hosts, collectives[0].mpi ? ", or give srun --mpi=pmix" : "");
    return true;
}

/* The job as this process's first rank sees it. */
static struct job find_job(const struct options *options)
{
    struct job job = {options, JOB_THREADS, "threads", .ranks = options->threads};

    for (const struct launcher *launcher = launchers; launcher->name; launcher++) {
        const char *rank = getenv(launcher->rank);
        const char *ranks = getenv(launcher->ranks);

        if (!rank || !ranks || (launcher->mark && !getenv(launcher->mark)))
            continue;
        int processes =
            options_parse_integer(launcher->ranks, ranks, 1, INT_MAX / options->threads);
        if (options->threads > 1 && processes == 1)
            break;
        bool has_mpi = launcher->mpi || (strcmp(launcher->name, "srun") == 0 && srun_needs_mpi());
        job.kind = has_mpi && collectives[0].mpi ? JOB_MPI : JOB_DOMAIN;
        job.launcher = launcher->name;
        job.ranks = processes * options->threads;
        job.rank = options_parse_integer(launcher->rank, rank, 0, processes - 1) * options->threads;
        break;
    }
    return job;
}

static int connect_ranks(const struct job *job, LcalUniqueId id, LcalCommPtr *comm)
{
    int code = job->kind == JOB_MPI       ? LcalCommInitRank(id, job->ranks, job->rank, comm)
               : job->kind == JOB_THREADS ? LcalCommInitThread(job->rank, job->ranks, "bench", comm)
                                          : LcalCommInitRankLocal(job->ranks, job->rank, comm);

    return code || !job->options->timeout ? code : LcalCommSetTimeout(*comm, job->options->timeout);
}

/* Rank 0's is the one to share. */
static LcalUniqueId make_id(const struct job *job)
{
    LcalUniqueId id = {0};

    if (job->kind == JOB_MPI && job->rank == 0)
        fail_on_error(LcalGetUniqueId(&id, 0), "LcalGetUniqueId");
    return id;
}

/* Threads share one environment, so one of them writes it while the others wait. */
static void set_algorithm(const struct job *job, const char *algorithm)
{
    job_barrier(job);
    if (job->rank % job->options->threads == 0)
        setenv("LCCL_ALGO", algorithm, true);
    job_barrier(job);
}

int job_connect_forced(const struct job *job, const char *algorithm, LcalCommPtr *comm)
{
    set_algorithm(job, algorithm);

    LcalUniqueId id = make_id(job);
    fail_on_error(LcclBroadcast(&id, sizeof(id), HCCL_DATA_TYPE_UINT8, 0, job->comm, NULL),
                  "sharing an id");
    return connect_ranks(job, id, comm);
}

static void agree(const struct job *job, double *values, int count, HcclReduceOp op)
{
#ifdef BENCH_MPI
    if (job->kind == JOB_MPI && job->options->threads == 1) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): MPI's macro
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE,
                      op == HCCL_REDUCE_MAX ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
        return;
    }
#endif
    fail_on_error(LcclAllReduce(values, values, count, HCCL_DATA_TYPE_FP64, op, job->comm, NULL),
                  "agreeing with the other ranks");
}

void job_max(const struct job *job, double *values, int count)
{
    agree(job, values, count, HCCL_REDUCE_MAX);
}

void job_sum(const struct job *job, double *values, int count)
{
    agree(job, values, count, HCCL_REDUCE_SUM);
}

void job_barrier(const struct job *job)
{
    job_max(job, &(double){0}, 1);
}

const char *job_mpi_version(const struct job *job)
{
#ifdef BENCH_MPI
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    if (job->kind == JOB_MPI) {
        MPI_Get_library_version(version, &length);
        version[strcspn(version, ",\n")] = '\0';
        return version;
    }
#endif
    (void)job;
    return NULL;
}

struct rank {
    struct job job;
    bool (*body)(const struct job *job);
    bool passed;
    pthread_t thread;
};

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    struct job *job = &rank->job;

    fail_on_error(connect_ranks(job, job->id, &job->comm), "init");
    if (job->options->stream)
        fail_on_error(aclrtCreateStream(&job->stream), "aclrtCreateStream");
    rank->passed = rank->body(job);
    job_barrier(job); /* a launcher that sees one rank fail would cut rank 0's report short */
    if (job->stream)
        fail_on_error(aclrtDestroyStream(job->stream), "aclrtDestroyStream");
    fail_on_error(LcclCommDestroy(job->comm), "LcclCommDestroy");
    return NULL;
}

static bool run_threads(const struct rank *model)
{
    int count = model->job.options->threads;
    struct rank *ranks = fail_on_null(calloc(count, sizeof(*ranks)), count * sizeof(*ranks));
    bool passed = true;

    for (int i = 0; i < count; i++) {
        int error;

        ranks[i] = *model;
        ranks[i].job.rank += i;
        error = pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]);
        if (error)
            fail(EXIT_FAILURE, "cannot start the thread of rank %d: %s", i, strerror(error));
    }
    for (int i = 0; i < count; i++) {
        pthread_join(ranks[i].thread, NULL);
        passed &= ranks[i].passed;
    }
    free(ranks);
    return passed;
}

static bool run_process(struct rank *rank)
{
    if (rank->job.options->threads > 1)
        return run_threads(rank);
    run_rank(rank);
    return rank->passed;
}

#ifdef BENCH_MPI
static bool run_process_on_mpi(struct rank *rank)
{
    struct job *job = &rank->job;
    int processes;

    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &processes);
    if (processes * job->options->threads != job->ranks)
        fail(EXIT_FAILURE, "%s started %d processes but MPI sees %d: use the launcher of %s",
             job->launcher, job->ranks / job->options->threads, processes, job_mpi_version(job));
    job->id = make_id(job);
    MPI_Bcast(&job->id, sizeof(job->id), MPI_BYTE, 0, MPI_COMM_WORLD);

    bool passed = run_process(rank);
    MPI_Finalize();
    return passed;
}
#endif

bool job_run(const struct options *options, bool (*body)(const struct job *job))
{
    struct rank rank = {.job = find_job(options), .body = body};

    if (options->compare_mpi && (rank.job.kind != JOB_MPI || options->threads > 1))
        fail(EXIT_USAGE, "--compare-mpi needs ranks that mpirun started, without -t or -g");
    if (options->root >= rank.job.ranks)
        fail(EXIT_USAGE, "--root cannot be %d: the ranks are 0 to %d", options->root,
             rank.job.ranks - 1);
#ifdef BENCH_MPI
    if (rank.job.kind == JOB_MPI)
        return run_process_on_mpi(&rank);
#endif
    return run_process(&rank);
}
