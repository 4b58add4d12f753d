/* A peer that is stopped in the middle of a write to this rank's output, and wakes after the call
 * has failed here. */
#include <pthread.h>
#include <sys/mman.h>

#include "lcal_shmem.h"
#include "support/faults.h"

TestSuite(late_writes, .timeout = TEST_SECONDS);

enum { BYTES = MIB, OWNER = 0, WRITER = 1, GOOD = 0x55 };

struct scenario {
    int (*call)(char *input, char *output, int rank, LcalCommPtr comm, aclrtStream stream);
    size_t output_bytes;
    bool in_place;
    size_t margin; /* bytes of the allocation on either side of the output */
};

static int all_reduce(char *input, char *output, int rank, LcalCommPtr comm, aclrtStream stream)
{
    (void)rank;
    return LcclAllReduce(input, output, BYTES, HCCL_DATA_TYPE_INT8, HCCL_REDUCE_SUM, comm, stream);
}

static int all_gather(char *input, char *output, int rank, LcalCommPtr comm, aclrtStream stream)
{
    (void)rank;
    return LcclAllGather(input, output, BYTES, HCCL_DATA_TYPE_INT8, comm, stream);
}

static int send_one(char *input, char *output, int rank, LcalCommPtr comm, aclrtStream stream)
{
    return rank == WRITER ? LcclSend(input, BYTES, HCCL_DATA_TYPE_INT8, OWNER, 0, comm, stream)
                          : LcclRecv(output, BYTES, HCCL_DATA_TYPE_INT8, WRITER, 0, comm, stream);
}

static char *new_memory(size_t bytes, int value)
{
    void *memory;

    CHECK_OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return memset(memory, value, bytes);
}

static bool is_filled(const char *start, char value, size_t bytes)
{
    return start[0] == value && memcmp(start, start + 1, bytes - 1) == 0;
}

/* ---- The writer ---- */

/* The end of the input, which holds a block of each writer however the call is sliced. */
enum { TRAP_BYTES = BYTES * 3 / 8 };
static char *trap;

static void stop_then_go_on(int number)
{
    (void)number;
    raise(SIGSTOP);
    mprotect(trap, TRAP_BYTES, PROT_READ | PROT_WRITE);
}

/* Peers read the input through another mapping, so the trap springs only when this rank makes a
 * result, which is while it writes to them. */
static void set_trap(char *input)
{
    trap = input + BYTES - TRAP_BYTES;
    trap -= (uintptr_t)trap % getpagesize();
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stop_then_go_on}, NULL) == 0);
    CHECK(mprotect(trap, TRAP_BYTES, PROT_NONE) == 0);
}

/* ---- The owner ---- */

struct neighbours {
    volatile uint64_t *before, *after;
    uint64_t count;
    atomic_bool done;
};

static void *count_beside_output(void *argument)
{
    struct neighbours *neighbours = argument;

    for (; !neighbours->done; neighbours->count++) {
        ++*neighbours->before;
        ++*neighbours->after;
    }
    return NULL;
}

static void abort_beside_a_thread(const struct scenario *scenario, char *output, LcalCommPtr comm)
{
    struct neighbours neighbours = {(uint64_t *)output - 1,
                                    (uint64_t *)(output + scenario->output_bytes)};
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, count_beside_output, &neighbours) == 0);
    CHECK_OK(LcalCommAbort(comm));
    neighbours.done = true;
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(*neighbours.before == neighbours.count && *neighbours.after == neighbours.count);
}

static void fail_and_reuse(const struct rank *self, char *input, char *output, LcalCommPtr comm)
{
    const struct scenario *scenario = self->argument;
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    CHECK_OK(scenario->call(input, output, OWNER, comm, stream));
    faults_await_stop(self, WRITER);
    if (scenario->margin)
        abort_beside_a_thread(scenario, output, comm);
    else
        CHECK_OK(LcalCommAbort(comm));
    CHECK(aclrtDestroyStream(stream) == ACL_ERROR_FAILURE);
    memset(output, GOOD, scenario->output_bytes);
    CHECK(kill(rank_pid(self, WRITER), SIGCONT) == 0);
}

/* ---- Both ---- */

static void check_reuse(const struct rank *self, char *output)
{
    LcalCommPtr comm = rank_join(self);

    memset(output, self->rank + 1, BYTES);
    CHECK_OK(all_reduce(output, output, self->rank, comm, NULL));
    CHECK(is_filled(output, 3, BYTES));
    CHECK_OK(LcclCommDestroy(comm));
}

static void wake_late(const struct rank *self)
{
    const struct scenario *scenario = self->argument;
    LcalCommPtr comm = faults_join(self);
    char *output = new_memory(scenario->output_bytes + 2 * scenario->margin, 0) + scenario->margin;
    char *input = scenario->in_place ? output : new_memory(BYTES, 1);

    if (self->rank == WRITER) {
        set_trap(input);
        scenario->call(input, output, WRITER, comm, NULL);
    } else {
        fail_and_reuse(self, input, output, comm);
    }
    rank_barrier(self);
    CHECK(self->rank == WRITER || is_filled(output, GOOD, scenario->output_bytes));
    LcclCommDestroy(comm);
    check_reuse(self, output);
}

static bool holds(struct scenario scenario)
{
    return job_run(wake_late, (struct job){2, JOB_WINDOW, .argument = &scenario});
}

Test(late_writes, none_reaches_the_output_of_an_all_reduce)
{
    cr_assert(holds((struct scenario){all_reduce, BYTES}));
}

Test(late_writes, none_reaches_the_buffer_of_a_call_in_place)
{
    cr_assert(holds((struct scenario){all_reduce, BYTES, .in_place = true}));
}

Test(late_writes, none_reaches_the_buffer_of_a_receive)
{
    cr_assert(holds((struct scenario){send_one, BYTES}));
}

Test(late_writes, data_on_the_same_pages_as_the_output_is_undisturbed)
{
    cr_assert(holds((struct scenario){all_gather, 2 * BYTES, .margin = 200}));
}

JOB_TEST(late_writes, none_spoils_a_call_repeated_after_a_shrink, .size = 4,
         .environment = ENVIRONMENT("LCCL_ALGO=mesh"), .victims = RANK_BIT(2))
{
    enum { KILLED = 2, STOPPED = 3 };
    LcalCommPtr comm = faults_join(self);
    LcalCommPtr survivors = NULL;
    char *input = new_memory(BYTES, 1);
    char *output = new_memory(BYTES, 0);
    aclrtStream stream = NULL;

    if (self->rank == STOPPED)
        set_trap(input);
    if (self->rank == KILLED)
        CHECK_OK(aclrtCreateStream(&stream));
    all_reduce(input, output, self->rank, comm, stream);
    if (self->rank == KILLED) {
        faults_await_stop(self, STOPPED);
        raise(SIGKILL);
    }
    if (self->rank < KILLED) {
        CHECK_OK(LcalCommShrink(comm, &survivors));
        CHECK_OK(all_reduce(input, output, self->rank, survivors, NULL));
        CHECK_OK(LcclBarrier(survivors, NULL));
        CHECK(kill(rank_pid(self, STOPPED), SIGCONT) == 0);
    }
    rank_barrier(self);
    if (survivors) {
        CHECK(is_filled(output, 2, BYTES));
        CHECK_OK(LcclCommDestroy(survivors));
    }
    LcclCommDestroy(comm);
}

/* ---- On any backend ---- */

/* No trap can stop a write that the kernel or a network card makes. So rank 0 stops the last
 * rank when the output begins to change, which as a rule is long before the call ends. */
enum { LONG_BYTES = 16 * MIB };

static void stop_last_rank_amid(const struct rank *self, const volatile char *output)
{
    while (!output[0] && !output[LONG_BYTES / 16])
        sched_yield();
    CHECK(kill(rank_pid(self, self->size - 1), SIGSTOP) == 0);
    faults_await_stop(self, self->size - 1);
}

static void abort_amid_transfer(const struct rank *self, bool gets)
{
    LcalCommPtr comm = faults_join(self);
    char *output = new_memory(LONG_BYTES, 0);
    int last = self->size - 1;
    aclrtStream stream;
    void *input;

    CHECK_OK(LcalSymMalloc(comm, LONG_BYTES, &input));
    memset(input, 1, LONG_BYTES);
    rank_barrier(self);
    if (self->rank == last && !gets)
        LcclSend(input, LONG_BYTES, HCCL_DATA_TYPE_INT8, 0, 0, comm, NULL);
    if (self->rank == 0) {
        CHECK_OK(aclrtCreateStream(&stream));
        CHECK_OK(gets ? LcclGet(output, input, LONG_BYTES, last, comm, stream)
                      : LcclRecv(output, LONG_BYTES, HCCL_DATA_TYPE_INT8, last, 0, comm, stream));
        stop_last_rank_amid(self, output);
        CHECK_OK(LcalCommAbort(comm));
        aclrtDestroyStream(stream);
        memset(output, GOOD, LONG_BYTES);
        CHECK(kill(rank_pid(self, last), SIGCONT) == 0);
        usleep(100000); /* for the fabric's threads to move whatever they still can */
    }
    rank_barrier(self);
    CHECK(self->rank != 0 || is_filled(output, GOOD, LONG_BYTES));
    LcclCommDestroy(comm);
}

static void none_reaches_an_aborted_receive_or_get(const struct rank *self)
{
    abort_amid_transfer(self, false);
    abort_amid_transfer(self, true);
}

TEST_ON_EACH_BACKEND(late_writes, none_reaches_an_aborted_receive_or_get, .size = 3)
