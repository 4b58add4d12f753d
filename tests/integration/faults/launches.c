/* Jobs that start side by side, under launchers that are played by their variables. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "support/faults.h"
#include "support/files.h"
#include "support/hooks.h"
#include "support/port.h"

TestSuite(launches, .timeout = TEST_SECONDS);

#define SRUN "SLURM_JOB_ID=7 SLURM_STEP_ID=@ SLURM_PROCID=# SLURM_NTASKS=2 "
#define MPIRUN                                                                                     \
    "PMIX_NAMESPACE=@ OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
#define HYDRA "PMI_FD=9# PMI_RANK=# PMI_SIZE=2 MPI_LOCALNRANKS=2 "
#define TORCHRUN "TORCHELASTIC_RUN_ID=none RANK=# WORLD_SIZE=2 "
#define BATCH_SCRIPT "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=2 "
#define SHELL_IN_A_STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=1 "
#define TWO_HOSTS "LCCL_BACKEND=auto LCCL_HOSTID=# "

enum way { BY_DOMAIN, BY_COMM_ID, BY_CONFIG };

struct plot {
    const char *variables; /* in which @ stands for the launch, and # for the rank */
    enum way way;
    bool ranks_lead_sessions; /* as under real launchers; otherwise each launch is a session */
    char address[32];
};

static void set_variables(const char *pattern, int launch, int rank)
{
    static char text[512];
    char *rest = text;

    snprintf(text, sizeof(text), "%s", pattern);
    for (char *letter = text; *letter; letter++)
        if (*letter == '@' || *letter == '#')
            *letter = (char)('0' + (*letter == '@' ? launch : rank));
    unsetenv("LCCL_JOB_ID");
    for (char *entry; (entry = strtok_r(rest, " ", &rest));)
        putenv(entry);
}

static int join(const struct plot *plot, int size, int rank, LcalCommPtr *comm)
{
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;

    setenv("LCCL_SECRET", "sesame", true);
    config.address = plot->address;
    if (plot->way == BY_CONFIG)
        return LcalCommInitRankConfig(size, rank, &config, comm);
    if (plot->way == BY_COMM_ID)
        setenv("LCAL_COMM_ID", plot->address, true);
    return LcalCommInitRankLocal(size, rank, comm);
}

static void join_and_sum(const struct plot *plot, int size, int rank, int32_t value)
{
    LcalCommPtr comm;
    int32_t sum;

    CHECK_OK(join(plot, size, rank, &comm));
    CHECK_OK(LcclAllReduce(&value, &sum, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL));
    CHECK_THAT(sum == size * value, "the sum is %d, not %d", sum, size * value);
    CHECK_OK(LcclCommDestroy(comm));
}

static bool play(void (*body)(const struct rank *), int processes, struct plot plot)
{
    snprintf(plot.address, sizeof(plot.address), "127.0.0.1:%d", port_reserve());
    return job_run(
        body, (struct job){processes, .argument = &plot,
                           .backend = strstr(plot.variables, "HOSTID") ? JOB_MIXED : JOB_WINDOW,
                           .hosts = (int[JOB_MAX_RANKS]){0}});
}

/* ---- Two launches, each with a late rank ---- */

struct progress {
    atomic_int welcomes;
    atomic_bool second_has_called;
};

/* Rank 0 of the first launch and rank 1 of the second come early, and would make a whole job. */
static void be_launched(const struct rank *self, int rank)
{
    const struct plot *plot = self->argument;
    struct progress *progress = self->scratch;
    int launch = self->rank;

    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    CHECK(!plot->ranks_lead_sessions || setsid() > 0);
    set_variables(plot->variables, launch, rank);
    hooks.welcomes = &progress->welcomes;
    if (rank != launch) {
        AWAIT(progress->second_has_called);
        clock_sleep(50 * MILLISECOND);
    } else if (launch == 1) {
        AWAIT(progress->welcomes);
        progress->second_has_called = true;
    }
    join_and_sum(plot, 2, rank, launch ? 1000 : 1);
    _exit(EXIT_SUCCESS);
}

static void launch_two_ranks(const struct rank *self)
{
    const struct plot *plot = self->argument;
    int status;

    CHECK(plot->ranks_lead_sessions || setsid() > 0);
    for (int rank = 0; rank < 2; rank++)
        if (fork() == 0)
            be_launched(self, rank);
    for (int rank = 0; rank < 2; rank++)
        CHECK(wait(&status) > 0 && status == 0);
}

static void check_apart(const char *variables, enum way way, bool ranks_lead_sessions)
{
    cr_expect(play(launch_two_ranks, 2, (struct plot){variables, way, ranks_lead_sessions}),
              "with '%s', in way %d", variables, way);
}

static const char *const launchers[] = {
    SRUN,
    MPIRUN,
    HYDRA,
    "I_MPI_HYDRA_UUID=@ PMI_RANK=# PMI_SIZE=2",
    "PALS_APID=@ PALS_RANKID=#",
    TORCHRUN "MASTER_PORT=2950@",
    TORCHRUN "MASTER_PORT=29500 TORCHELASTIC_RESTART_COUNT=@",
    BATCH_SCRIPT HYDRA,
    SHELL_IN_A_STEP MPIRUN,
};

Test(launches, two_on_one_domain_stay_apart_under_every_launcher)
{
    for (int i = 0; i < COUNT_OF(launchers); i++)
        check_apart(launchers[i], BY_DOMAIN, true);
}

Test(launches, two_at_one_address_take_turns_under_every_launcher)
{
    for (int i = 0; i < COUNT_OF(launchers); i++)
        check_apart(launchers[i], i % 2 ? BY_CONFIG : BY_COMM_ID, true);
}

Test(launches, two_that_span_hosts_take_turns_at_one_address)
{
    check_apart(TWO_HOSTS SRUN, BY_COMM_ID, true);
    check_apart(TWO_HOSTS SRUN "PMIX_NAMESPACE=stale OMPI_COMM_WORLD_RANK=0 "
                               "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2",
                BY_CONFIG, true);
}

Test(launches, two_terminals_stay_apart_whatever_they_have_inherited)
{
    check_apart("", BY_DOMAIN, false);
    check_apart(BATCH_SCRIPT "MASTER_PORT=29500", BY_DOMAIN, false);
    check_apart(SHELL_IN_A_STEP, BY_DOMAIN, false);
}

/* ---- One job from several launches ---- */

static void start_hosts_one_by_one(const struct rank *self)
{
    const struct plot *plot = self->argument;

    CHECK(setsid() > 0);
    set_variables(plot->variables, self->rank / 2, self->rank % 2);
    join_and_sum(plot, self->size, self->rank, 1);
    if (self->rank % 2 == 0) /* the hosts' first ranks are as many as a launch has */
        join_and_sum(plot, 2, self->rank / 2, 1);
}

Test(launches, hosts_that_are_launched_one_by_one_form_a_job_at_an_address)
{
    static const char *const each_host[] = {"LCCL_HOSTID=@", "LCCL_HOSTID=@ " MPIRUN,
                                            "LCCL_HOSTID=@ SLURM_STEP_NUM_NODES=1 " SRUN};

    for (int i = 0; i < COUNT_OF(each_host); i++)
        cr_expect(play(start_hosts_one_by_one, 4, (struct plot){each_host[i], BY_COMM_ID}),
                  "with '%s'", each_host[i]);
}

static void start_alone(const struct rank *self)
{
    const struct plot *plot = self->argument;

    set_variables(plot->variables, self->rank, self->rank);
    join_and_sum(plot, self->size, self->rank, 1);
}

/* mpirun starts the other hosts' daemons as a step of their own. */
Test(launches, a_launcher_inside_slurm_counts_and_not_the_steps_around_it)
{
    cr_assert(play(start_alone, 2,
                   (struct plot){TWO_HOSTS SRUN MPIRUN "PMIX_NAMESPACE=one", BY_COMM_ID}));
}

static void fail_then_name_the_job(const struct rank *self)
{
    const struct plot *plot = self->argument;
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm;

    CHECK(setsid() > 0);
    set_variables(plot->variables, self->rank, self->rank);
    setenv("LCCL_INIT_TIMEOUT", "1", true);
    CHECK_ERROR(join(plot, self->size, self->rank, &comm), LCAL_ERROR_TIMEOUT,
                "the same LCCL_JOB_ID");
    if (plot->way == BY_DOMAIN)
        CHECK(strstr(files_read(log), "another terminal"));
    unsetenv("LCCL_INIT_TIMEOUT");
    setenv("LCCL_JOB_ID", plot->address, true);
    rank_barrier(self);
    join_and_sum(plot, self->size, self->rank, 1);
}

Test(launches, ranks_that_wait_for_another_terminal_or_launch_are_told_how_to_join)
{
    cr_expect(play(fail_then_name_the_job, 2, (struct plot){"", BY_DOMAIN}));
    cr_expect(play(fail_then_name_the_job, 2, (struct plot){SRUN, BY_COMM_ID}));
}
