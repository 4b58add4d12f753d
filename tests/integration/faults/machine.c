#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "support/faults.h"

TestSuite(machine, .timeout = TEST_SECONDS);

/* Gives this test a /dev/shm of its own, which the machine does not see. */
static void mount_own_shm(unsigned long flags)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        cr_skip_test("this needs a mount namespace");
    cr_assert(mount("tmpfs", "/dev/shm", "tmpfs", flags, "size=64m") == 0);
}

static void sum_on_each_memory(LcalCommPtr comm)
{
    for (enum memory memory = MEMORY_MALLOC; memory <= MEMORY_DEVICE; memory++)
        trial_run((struct trial){ALLREDUCE, 4 * LARGE, HCCL_DATA_TYPE_INT32, .send_memory = memory,
                                 .receive_memory = memory},
                  comm);
}

static void deny_reading_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
    CHECK(process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0);
}

static void work_in_a_container(const struct rank *self)
{
    if (self->rank == 1)
        deny_reading_processes();
    LcalCommPtr comm = rank_join(self);
    sum_on_each_memory(comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(machine, process_vm_readv_is_not_needed)
{
    cr_assert(job_run(work_in_a_container, (struct job){3}));
}

FAULT_TEST(machine, dev_shm_is_not_needed)
{
    mount_own_shm(MS_RDONLY);
    cr_assert(job_run(work_in_a_container, (struct job){3, backend}));
}

static void work_and_be_killed(const struct rank *self)
{
    LcalCommPtr comm;

    CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
    sum_on_each_memory(comm);
    rank_barrier(self);
    raise(SIGKILL);
}

FAULT_TEST(machine, a_killed_job_leaves_no_file_and_can_be_rerun)
{
    char job_id[32];

    mount_own_shm(0);
    cr_assert(chdir("/dev/shm") == 0);
    snprintf(job_id, sizeof(job_id), "LCCL_JOB_ID=rerun%d", (int)getpid());
    for (int run = 0; run < 2; run++)
        cr_assert(job_run(
            work_and_be_killed,
            (struct job){3, backend, .victims = 7,
                         .environment = ENVIRONMENT(job_id, "TMPDIR=/dev/shm", "HOME=/dev/shm")}));
    cr_assert_eq(faults_count_entries("/dev/shm"), 0);
}

static void run_as_two_jobs(const struct rank *self)
{
    char job_id[32];
    LcalCommPtr comm;

    snprintf(job_id, sizeof(job_id), "%d.%d", (int)getppid(), self->rank % 2);
    unsetenv("LCCL_JOB_ID");
    setenv(self->argument, job_id, true);
    CHECK_OK(LcalCommInitRankLocal(2, self->rank / 2, &comm));
    trial_run((struct trial){ALLREDUCE, 100, HCCL_DATA_TYPE_INT32, .seed = self->rank % 2}, comm);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(machine, two_jobs_on_domain_0_get_their_own_sums)
{
    static const char *const names[] = {"LCCL_JOB_ID", "PMIX_NAMESPACE", "SLURM_JOB_ID",
                                        "TORCHELASTIC_RUN_ID"};

    for (int i = 0; i < COUNT_OF(names); i++)
        cr_assert(job_run(run_as_two_jobs, (struct job){4, .argument = names[i]}), "%s", names[i]);
}

/* Unlike the time of day, this does not grow with the machine's load. */
static int64_t processor_time(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void share_a_core(const struct rank *self)
{
    _Atomic int64_t *total = self->scratch;
    LcalCommPtr comm = faults_join(self);
    int64_t before = processor_time();

    for (int32_t call = 0; call < 1000; call++) {
        int32_t value = call;

        CHECK_OK(
            LcclAllReduce(&value, &value, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, NULL));
        CHECK(value == call * self->size);
    }
    *total += processor_time() - before;
    CHECK_THAT(*total < 2 * SECOND, "the calls took %g s of the core", clock_seconds(*total));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(machine, eight_ranks_on_one_core_do_not_spin_it_away)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert(sched_setaffinity(0, sizeof(one), &one) == 0);
    cr_assert(job_run(share_a_core, (struct job){8, .seconds = 200}));
}

static void wait_a_second(const struct rank *self)
{
    LcalCommPtr comm = faults_join(self);
    int64_t before = processor_time();

    if (self->rank == 0)
        sleep(1);
    CHECK_OK(faults_sum(comm, SMALL));
    int64_t used = processor_time() - before;
    CHECK_THAT(used < SECOND / 10, "the wait took %g s of a core", clock_seconds(used));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(machine, a_long_wait_sleeps_on_mixed_links)
{
    cr_assert(job_run(wait_a_second, (struct job){3, JOB_MIXED}));
}

Test(machine, a_long_wait_sleeps_when_each_rank_has_a_core)
{
    cr_assert(job_run(wait_a_second, (struct job){2}));
}
