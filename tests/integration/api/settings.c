/* Settings and tuning files, as init meets them. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "support/files.h"
#include "support/job.h"
#include "support/trial.h"

TestSuite(settings, .timeout = 120);

static void check_init_fails(const struct rank *self, int code, const char *name, const char *words)
{
    LcalCommPtr comm = &comm;

    CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), code, name);
    CHECK_SAYS(LcalGetLastError(), words);
    CHECK(!comm);
    rank_barrier(self);
}

static void check_init_works(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
    trial_run((struct trial){ALLREDUCE, 10, HCCL_DATA_TYPE_FP32}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(settings, a_bad_value_fails_init_with_its_name_and_choices, .size = 2)
{
    static const char *const cases[][3] = {
        {"LCCL_BACKEND", "pigeon", "auto, window or fabric"},
        {"LCCL_ALGO", "spiral", "ring"},
        {"LCCL_ALGO", "scan:ring", "allreduce"},
        {"LCCL_TOPO", "round", "hwloc"},
        {"LCCL_TOPO", "xml:/dev/null/machine.xml", "machine.xml"},
        {"LCCL_TOPO", "synthetic:nonsense", "nonsense"},
        {"LCCL_TIMEOUT", "-1", "seconds"},
        {"LCCL_INIT_TIMEOUT", "soon", "seconds"},
        {"LCCL_DETERMINISTIC", "2", "yes/no"},
        {"LCCL_DEBUG", "loud", "trace"},
        {"LCCL_DEBUG_FILE", "/dev/null/log", "/dev/null/log"},
        {"LCCL_DEVICES", "0", "from 1"},
        {"LCCL_TUNING_FILE", "/dev/null/tuning", "/dev/null/tuning"},
        {"LCAL_COMM_ID", "127.0.0.1", "host:port"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        setenv(cases[i][0], cases[i][1], true);
        check_init_fails(self, LCAL_ERROR_PARA_CHECK_FAIL, cases[i][0], cases[i][2]);
        setenv(cases[i][0], " ", true);
    }
    check_init_works(self);
}

JOB_TEST(settings, deterministic_mode_refuses_an_algorithm_that_cannot_keep_it, .size = 3,
         .environment = ENVIRONMENT("LCCL_DETERMINISTIC=1", "LCCL_ALGO=ring"))
{
    check_init_fails(self, LCAL_ERROR_PARA_CHECK_FAIL, "LCCL_DETERMINISTIC", "ring");
    setenv("LCCL_ALGO", "mesh;allgather:ring", true);
    check_init_works(self);
}

JOB_TEST(settings, windows_between_hosts_are_refused, .size = 2,
         .environment = ENVIRONMENT("1:LCCL_HOSTID=elsewhere"))
{
    check_init_fails(self, LCAL_ERROR_PARA_CHECK_FAIL, "LCCL_BACKEND", "rank 1");
}

JOB_TEST(settings, the_fabric_refuses_an_unknown_provider, .size = 2, .backend = JOB_FABRIC,
         .environment = ENVIRONMENT("FI_PROVIDER=pigeon"))
{
    check_init_fails(self, LCAL_ERROR_TRANSPORT, "FI_PROVIDER", "pigeon");
}

JOB_TEST(settings, an_unknown_name_gets_one_warning, .size = 1,
         .environment = ENVIRONMENT("LCCL_ALGORITHM=ring"))
{
    int log = files_provide("LCCL_DEBUG_FILE", "");

    check_init_works(self);
    const char *text = files_read(log);
    CHECK_SAYS(text, "LCCL_ALGORITHM");
    check_init_works(self);
    CHECK(!*files_read(log));
}

/* The log shows what ran, and LcalCommGetChoice must agree. */
static void check_runs(LcalCommPtr comm, int log, enum collective collective, int64_t bytes,
                       const char *algorithm)
{
    LcalChoice choice;
    char words[64];

    files_read(log);
    trial_run((struct trial){collective, bytes, HCCL_DATA_TYPE_INT8}, comm);
    const char *text = files_read(log);
    snprintf(words, sizeof(words), "algorithm %s,", algorithm);
    CHECK_SAYS(text, words);
    CHECK_OK(LcalCommGetChoice(comm, collective_traits[collective].name, bytes, &choice));
    CHECK(strcmp(choice.algorithm, algorithm) == 0);
}

JOB_TEST(settings, an_algorithm_can_be_forced_for_each_collective, .size = 3,
         .environment = ENVIRONMENT("LCCL_DEBUG=info", "LCCL_ALGO=AllReduce:Ring; broadcast:tree"))
{
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm = rank_join(self);

    check_runs(comm, log, ALLREDUCE, 8, "ring");
    check_runs(comm, log, BROADCAST, 8, "tree");
    CHECK_OK(LcclCommDestroy(comm));
}

#define TUNED ENVIRONMENT("LCCL_TOPO=flat", "LCCL_DEBUG=info")
#define HEAD "lccl-tuning 1\nshape ranks=3 hosts=1 groups=1 backend=window\n"

JOB_TEST(settings, a_tuning_file_is_obeyed_unless_an_algorithm_is_forced, .size = 3,
         .environment = TUNED)
{
    int log = files_provide("LCCL_DEBUG_FILE", "");

    /* Only what the files say must agree, not how they say it. */
    files_provide("LCCL_TUNING_FILE", self->rank ? HEAD "allreduce 0 tree\nallreduce 4K ring\n"
                                                 : HEAD
                                          "# mine\r\nallreduce 4096 ring\r\nallreduce 0 tree");
    LcalCommPtr comm = rank_join(self);
    check_runs(comm, log, ALLREDUCE, 4095, "tree");
    check_runs(comm, log, ALLREDUCE, 4096, "ring");
    CHECK_OK(LcclCommDestroy(comm));

    setenv("LCCL_ALGO", "mesh", true);
    comm = rank_join(self);
    check_runs(comm, log, ALLREDUCE, 4096, "mesh");
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(settings, a_tuning_file_for_another_shape_is_set_aside_with_a_warning, .size = 2,
         .environment = TUNED)
{
    int log = files_provide("LCCL_DEBUG_FILE", "");
    LcalCommPtr comm = rank_join(self);
    LcalChoice usual;

    CHECK_OK(LcalCommGetChoice(comm, "allreduce", 8, &usual));
    CHECK(strcmp(usual.algorithm, "tree") != 0);
    CHECK_OK(LcclCommDestroy(comm));
    files_read(log);

    files_provide("LCCL_TUNING_FILE", HEAD "allreduce 0 tree\n");
    comm = rank_join(self);
    const char *text = files_read(log);
    CHECK_SAYS(text, self->rank == 0 ? "LCCL WARN" : "LCCL INFO");
    CHECK_SAYS(text, "is for 'ranks=3");
    CHECK_SAYS(text, "this communicator is 'ranks=2");
    check_runs(comm, log, ALLREDUCE, 8, usual.algorithm);
    CHECK_OK(LcclCommDestroy(comm));
}

JOB_TEST(settings, tuning_files_that_differ_or_are_damaged_fail_init, .size = 3)
{
    if (self->rank != 1)
        files_provide("LCCL_TUNING_FILE", HEAD "allreduce 0 tree\n");
    check_init_fails(self, LCAL_ERROR_MISMATCH, "LCCL_TUNING_FILE", "rank 1");
    if (self->rank == 1)
        files_provide("LCCL_TUNING_FILE", HEAD "allreduce 0 ring\n");
    check_init_fails(self, LCAL_ERROR_MISMATCH, "LCCL_TUNING_FILE", "rank 1");
    files_provide("LCCL_TUNING_FILE", HEAD "\nallreduce big ring\n");
    check_init_fails(self, LCAL_ERROR_PARA_CHECK_FAIL, "LCCL_TUNING_FILE", "line 4");
}
