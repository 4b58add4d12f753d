/* Helpers for tests in which ranks die, stop or disagree: calls that may fail, checks of who is
 * blamed, and counts of what a process is left holding. */
#ifndef TESTS_SUPPORT_FAULTS_H
#define TESTS_SUPPORT_FAULTS_H

#include <criterion/criterion.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "support/job.h"
#include "support/trial.h"

enum { TEST_SECONDS = 240, SMALL = 8, LARGE = 1 << 18 };

/* Three tests from one body, which sees `backend` and may run several jobs. */
#define FAULT_TEST(suite, name)                                                                    \
    static void name(enum job_backend backend);                                                    \
    TEST_ON(suite, name, shm, JOB_WINDOW)                                                          \
    TEST_ON(suite, name, fabric, JOB_FABRIC)                                                       \
    TEST_ON(suite, name, mixed, JOB_MIXED)                                                         \
    static void name(enum job_backend backend)

#define TEST_ON(suite, name, suffix, backend)                                                      \
    Test(suite, name##_on_##suffix)                                                                \
    {                                                                                              \
        name(backend);                                                                             \
    }

/* Waits for something that the job's deadline bounds. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(200)

#define RANK_BIT(rank) (UINT64_C(1) << (rank))

/* In a ring most ranks wait for one that is itself waiting. */
#define RING ENVIRONMENT("LCCL_ALGO=ring")

/* An AllReduce, whose result is checked if it succeeds. */
int faults_sum(LcalCommPtr comm, int64_t count);

/* Joins, and makes calls until every link is in use and every rank has left them. */
LcalCommPtr faults_join(const struct rank *self);

/* Whether the last error names `rank`, with its process, before any other. */
bool faults_blames(const struct rank *self, int rank);

#define CHECK_BLAME(call, code, self, rank)                                                        \
    do {                                                                                           \
        CHECK_ERROR(call, code, "");                                                               \
        CHECK_THAT(faults_blames(self, rank), "'%s' does not blame rank %d", LcalGetLastError(),   \
                   rank);                                                                          \
    } while (0)

int faults_async_error(LcalCommPtr comm);

/* A rank stops itself with SIGSTOP; this returns once all its threads have. */
void faults_await_stop(const struct rank *self, int rank);

/* Sends this process's standard error to memory. The second call ends that, and gives the text. */
void faults_capture_log(void);
const char *faults_log(void);

struct holdings {
    int descriptors;
    int threads;
    int mappings;
};

/* What this process holds, once any bootstrap server in it has ended. */
struct holdings faults_holdings(void);

int faults_count_entries(const char *folder);

#endif
