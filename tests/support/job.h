/* Runs a function as forked ranks:
 *
 *     static void sum(const struct rank *self)
 *     {
 *         LcalCommPtr comm = rank_join(self);
 *         trial_run((struct trial){ALLREDUCE, 100, HCCL_DATA_TYPE_FP32}, comm);
 *         CHECK_OK(LcclCommDestroy(comm));
 *     }
 *
 *     cr_assert(job_run(sum, (struct job){.size = 3, .backend = JOB_MIXED}));
 *
 * Ranks inherit the test's environment and globals. */
#ifndef TESTS_SUPPORT_JOB_H
#define TESTS_SUPPORT_JOB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "support/check.h"

enum { JOB_MAX_RANKS = 64, JOB_SCRATCH_BYTES = 1 << 20 };

/* A mixed job has ranks 0 and 1 on one host, 2 and 3 on the next, and so on. */
enum job_backend { JOB_WINDOW, JOB_FABRIC, JOB_MIXED, JOB_BACKENDS };

#define ENVIRONMENT(...) ((const char *const[]){__VA_ARGS__, NULL})

struct job {
    int size;
    enum job_backend backend;
    const int *hosts; /* of each rank in a mixed job, from 0, instead of the pairs */
    bool namespaces;  /* each host has a network of its own; see network.h */
    bool cold_fabric; /* the ranks load libfabric themselves */

    /* "NAME=value" for every rank, or "2:NAME=value" for rank 2. libfabric's own variables count
     * only if no earlier job of the test has used the fabric without any. */
    const char *const *environment;

    /* A bit for each rank that may die of SIGKILL, as it will once the others have finished. */
    uint64_t victims;

    int seconds; /* the deadline; 60 if 0 */
    const void *argument;
};

struct rank {
    int rank;
    int size;
    const struct job *job;
    const void *argument;
    void *scratch; /* shared by the ranks, and zeroed */
};

/* Whether every rank returned by the deadline. If not, the reason is on standard error. */
bool job_run(void (*body)(const struct rank *self), struct job job);

/* Three Criterion tests of one body. The further arguments are fields of the job. */
#define TEST_ON_EACH_BACKEND(suite, body, ...)                                                     \
    Test(suite, body##_on_shm)                                                                     \
    {                                                                                              \
        cr_assert(job_run(body, (struct job){.backend = JOB_WINDOW, __VA_ARGS__}));                \
    }                                                                                              \
    Test(suite, body##_on_the_fabric)                                                              \
    {                                                                                              \
        cr_assert(job_run(body, (struct job){.backend = JOB_FABRIC, __VA_ARGS__}));                \
    }                                                                                              \
    Test(suite, body##_on_mixed_links)                                                             \
    {                                                                                              \
        cr_assert(job_run(body, (struct job){.backend = JOB_MIXED, __VA_ARGS__}));                 \
    }

/* A Criterion test whose body follows, and runs as the ranks of a job with these fields. */
#define JOB_TEST(suite, name, ...)                                                                 \
    static void suite##_##name(const struct rank *self);                                           \
    Test(suite, name)                                                                              \
    {                                                                                              \
        cr_assert(job_run(suite##_##name, (struct job){__VA_ARGS__}));                             \
    }                                                                                              \
    static void suite##_##name(const struct rank *self)

int job_host(const struct job *job, int rank);

/* Joins a new communicator, by an id that rank 0 makes. */
LcalCommPtr rank_join(const struct rank *self);

/* Runs the function on a new communicator for `auto` and for each algorithm. */
void rank_for_each_algorithm(const struct rank *self,
                             void (*use)(const struct rank *self, LcalCommPtr comm));

/* Gives every rank a fresh id that `maker` made. */
LcalUniqueId rank_share_id(const struct rank *self, int maker);

/* Waits, without the library, for every rank that has not ended. */
void rank_barrier(const struct rank *self);

pid_t rank_pid(const struct rank *self, int rank);

#endif
