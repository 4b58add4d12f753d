/* What a program can learn about a communicator: CommArgs, and the logs. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "support/files.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(inspection, .timeout = 120);

static bool maps(const struct rank *self, int rank, int peer)
{
    return rank == peer || (self->job->backend != JOB_FABRIC &&
                            job_host(self->job, rank) == job_host(self->job, peer));
}

static void check_place(const struct rank *self, const CommArgs *args)
{
    int before = 0;
    int together = 0;

    for (int peer = 0; peer < self->size; peer++) {
        bool same_host = job_host(self->job, peer) == job_host(self->job, self->rank);

        together += same_host;
        before += same_host && peer < self->rank;
    }
    CHECK(args->rank == self->rank && args->rankSize == self->size);
    CHECK(args->localRank == before && args->localRankSize == together);
    CHECK(args->extraFlag == (self->job->backend == JOB_WINDOW ? 0 : 1));
    for (int peer = 0; peer < LCAL_MAX_RANK_SIZE; peer++)
        CHECK(!!args->peerMems[peer] == (peer < self->size && maps(self, self->rank, peer)));
}

/* Each rank signs both ends of every window that it maps. Collectives must leave all of it be. */
static void check_windows(const struct rank *self, LcalCommPtr comm, size_t bytes)
{
    CommArgs *args;
    GM_ADDR on_device;

    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK_OK(LcalGetCommArgsDev(comm, &on_device));
    check_place(self, args);
    check_place(self, (const CommArgs *)on_device);
    for (int peer = 0; peer < self->size; peer++)
        if (args->peerMems[peer])
            args->peerMems[peer][self->rank] = args->peerMems[peer][bytes - 1 - self->rank] =
                1 + peer;
    trial_run_each((struct trial){.count = 100000, .type = HCCL_DATA_TYPE_INT32}, comm);
    rank_barrier(self);

    const uint8_t *window = args->peerMems[self->rank];
    for (size_t i = 0; i < MIB / 2; i++) {
        int expected =
            i < (size_t)self->size && maps(self, (int)i, self->rank) ? 1 + self->rank : 0;

        CHECK(window[i] == expected && window[bytes - 1 - i] == expected);
    }
    CHECK_OK(LcclCommDestroy(comm));
}

static void comm_args_map_the_windows_of_local_peers(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankWithDomain(1, self->size, self->rank, &comm));
    check_windows(self, comm, 200 * MIB);
    CHECK_OK(LcalCommInitRankWithCustDomainSize(1, 1, self->size, self->rank, &comm, false));
    check_windows(self, comm, MIB);
}

TEST_ON_EACH_BACKEND(inspection, comm_args_map_the_windows_of_local_peers, .size = 3,
                     .hosts = (const int[]){0, 1, 0})

JOB_TEST(inspection, comm_args_flag_deterministic_mode, .size = 2,
         .environment = ENVIRONMENT("0:LCCL_DETERMINISTIC= Yes", "1:LCCL_DETERMINISTIC=1"))
{
    LcalCommPtr comm = rank_join(self);
    CommArgs *args;

    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK(args->extraFlag == 1 << 3);
    CHECK_OK(LcclCommDestroy(comm));
}

static void *broadcast(void *comm)
{
    trial_run((struct trial){BROADCAST, 77, HCCL_DATA_TYPE_INT8, .root = 1}, comm);
    return NULL;
}

JOB_TEST(inspection, the_dfx_log_shows_mixed_links_and_a_stuck_call, .size = 3,
         .backend = JOB_MIXED, .environment = ENVIRONMENT("LCCL_DEBUG=none"))
{
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm = rank_join(self);
    pthread_t caller;

    trial_run((struct trial){ALLREDUCE, 123, HCCL_DATA_TYPE_FP16, HCCL_REDUCE_MAX}, comm);
    if (self->rank == 1)
        rank_barrier(self);
    CHECK(pthread_create(&caller, NULL, broadcast, comm) == 0);
    if (self->rank == 0) {
        const char *text;

        do {
            usleep(1000);
            LcalPrintDFX2Log(comm);
            text = files_read(log);
        } while (!strstr(text, "#2"));
        CHECK_SAYS(text, "shm link to rank 1");
        CHECK_SAYS(text, "fabric link to rank 2");
        CHECK_SAYS(text, "2 begun, 1 finished");
        CHECK_SAYS(text, "#1 AllReduce count 123, FP16, MAX\n");
        CHECK_SAYS(text, "#2 Broadcast count 77, INT8, root 1 (not finished)");
    }
    if (self->rank != 1)
        rank_barrier(self);
    pthread_join(caller, NULL);
    CHECK_OK(LcclCommDestroy(comm));
}

static void reduce_once(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    trial_run((struct trial){ALLREDUCE, 123, HCCL_DATA_TYPE_FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

static void a_healthy_job_prints_nothing(const struct rank *self)
{
    int output = files_provide("OUTPUT", "");
    int real = dup(STDERR_FILENO);

    CHECK(freopen(getenv("OUTPUT"), "a", stdout) && dup2(fileno(stdout), STDERR_FILENO) >= 0);
    reduce_once(self);
    CHECK(fflush(stdout) == 0 && dup2(real, STDERR_FILENO) >= 0);
    const char *text = files_read(output);
    CHECK_THAT(!*text, "it printed: %s", text);
}

TEST_ON_EACH_BACKEND(inspection, a_healthy_job_prints_nothing, .size = 3)

JOB_TEST(inspection, info_says_what_was_chosen_for_mixed_links, .size = 3, .backend = JOB_MIXED,
         .environment = ENVIRONMENT("LCCL_DEBUG=INFO", "LCCL_ALGO=tree", "LCCL_TOPO=flat"))
{
    int log = files_provide("LCCL_DEBUG_FILE", "");

    reduce_once(self);
    const char *text = files_read(log);
    CHECK_SAYS(text, "ranks=3 hosts=2");
    CHECK_SAYS(text, "backend=mixed provider=");
    CHECK_SAYS(text, "topology flat");
    CHECK_SAYS(text, self->rank == 2 ? "0 shm and 2 fabric" : "1 shm and 1 fabric");
    CHECK_SAYS(text, "AllReduce count 123, FP32, SUM: algorithm tree");
}

JOB_TEST(inspection, each_process_gets_its_own_log_file, .size = 2,
         .environment = ENVIRONMENT("LCCL_DEBUG=info", "LCCL_DEBUG_FILE=%h-%p.log"))
{
    char folder[] = P_tmpdir "/lccl-log-XXXXXX";
    char host[128] = "";
    char name[256];
    char line[512];
    char own[16];

    CHECK(mkdtemp(folder) && chdir(folder) == 0 && gethostname(host, sizeof(host) - 1) == 0);
    reduce_once(self);
    snprintf(name, sizeof(name), "%s-%d.log", host, (int)getpid());
    snprintf(own, sizeof(own), "rank %d", self->rank);
    FILE *file = fopen(name, "r");
    CHECK(file && unlink(name) == 0 && rmdir(folder) == 0 && fgets(line, sizeof(line), file));
    CHECK_SAYS(line, own);
    fclose(file);
}

JOB_TEST(inspection, the_program_can_write_to_the_log, 1,
         .environment = ENVIRONMENT("LCCL_DEBUG=info"))
{
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm = rank_join(self);

    CHECK_OK(LcalLog(LCAL_LOG_INFO, "%d of %s", 3, "100%s"));
    CHECK_OK(LcalLog(LCAL_LOG_TRACE, "too fine"));
    const char *text = files_read(log);
    CHECK_SAYS(text, "] 3 of 100%s\n");
    CHECK(!strstr(text, "too fine"));
    CHECK_ERROR(LcalLog(0, "no level"), LCAL_ERROR_PARA_CHECK_FAIL, "level is 0");
    CHECK_OK(LcclCommDestroy(comm));
}
