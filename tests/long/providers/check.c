/* One job on whatever libfabric provider the library chooses:
 *
 *     provider_check brief|full PROVIDER WARNING [[RANK:]NAME=VALUE...]
 *
 * Every rank must log the provider, and exactly one the words of the warning, unless those are
 * empty. A full job makes each kind of call, loses a rank and shrinks. */
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "lcal_shmem.h"
#include "support/faults.h"

enum { RANKS = 3, VICTIM = 1, LONG_BYTES = 300 * 1024, JOB_SECONDS = 100 };

struct expectation {
    bool is_full;
    const char *provider;
    const char *warning;
};

static char byte_of(int seed, size_t index)
{
    return (char)(index % 251 + (size_t)seed * 7);
}

static void fill(char *data, int seed)
{
    for (size_t i = 0; i < LONG_BYTES; i++)
        data[i] = byte_of(seed, i);
}

static void check_bytes(const char *data, int seed)
{
    for (size_t i = 0; i < LONG_BYTES; i++)
        CHECK_THAT(data[i] == byte_of(seed, i), "byte %zu of %d is wrong", i, seed);
}

static void check_provider(const struct rank *self, const char *log)
{
    const struct expectation *expected = self->argument;
    const char *name = strstr(log, "provider=");
    size_t length = strlen(expected->provider);

    name = name ? name + strlen("provider=") : "";
    CHECK_THAT(strncmp(name, expected->provider, length) == 0 &&
                   strncmp(name + length, "; ", 2) == 0,
               "the provider is not %s:\n%s", expected->provider, log);
}

static LcalCommPtr join(const struct rank *self)
{
    const struct expectation *expected = self->argument;
    atomic_int *warnings = self->scratch;
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    faults_capture_log();
    int code = LcalCommInitRank(id, self->size, self->rank, &comm);
    if (!code)
        LcalPrintDFX2Log(comm);

    const char *log = faults_log();
    const char *warning = strstr(log, "the job uses");
    if (code)
        dprintf(STDERR_FILENO, "%s", log);
    CHECK_OK(code);
    check_provider(self, log);
    if (warning)
        dprintf(STDOUT_FILENO, "    %.*s\n", (int)strcspn(warning, "\n"), warning);
    CHECK(!warning || (*expected->warning && strstr(warning, expected->warning)));
    *warnings += warning != NULL;
    rank_barrier(self);
    CHECK_THAT(*warnings == (*expected->warning != 0), "%d ranks have warned", *warnings);
    return comm;
}

/* The sizes are eager, segmented and zero-copy on rxm. */
static void make_collectives_and_sends(LcalCommPtr comm)
{
    static const int64_t counts[] = {7, 9000, 150001};

    for (int i = 0; i < COUNT_OF(counts); i++) {
        struct trial trial = {.count = counts[i],
                              .type = HCCL_DATA_TYPE_INT32,
                              .seed = i,
                              .receive_memory = i % 2 ? MEMORY_MALLOC : MEMORY_DEVICE};

        trial_run_each(trial, comm);
        trial.shifts = true;
        trial.root = 1;
        trial_run(trial, comm);
    }
}

/* The provider's cache must not take new pages for the old ones at the same address. */
static void gather_into_new_memory(const struct rank *self, LcalCommPtr comm)
{
    for (int round = 0; round < 3; round++) {
        char *input;
        char *output;

        CHECK_OK(aclrtMalloc((void **)&input, 4 * MIB, ACL_MEM_MALLOC_HUGE_FIRST));
        CHECK_OK(aclrtMalloc((void **)&output, 4 * MIB, ACL_MEM_MALLOC_HUGE_FIRST));
        fill(input, round * RANKS + self->rank);
        CHECK_OK(LcclAllGather(input, output, LONG_BYTES, HCCL_DATA_TYPE_INT8, comm, NULL));
        for (int rank = 0; rank < RANKS; rank++)
            check_bytes(output + (size_t)rank * LONG_BYTES, round * RANKS + rank);
        CHECK_OK(aclrtFree(input));
        CHECK_OK(aclrtFree(output));
    }
}

static char *make_read_only(int seed)
{
    char *data = mmap(NULL, LONG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(data != MAP_FAILED);
    fill(data, seed);
    CHECK(mprotect(data, LONG_BYTES, PROT_READ) == 0);
    return data;
}

static void gather_read_only(const struct rank *self, LcalCommPtr comm, char *input)
{
    static char output[RANKS][LONG_BYTES];

    CHECK_OK(LcclAllGather(input, output, LONG_BYTES, HCCL_DATA_TYPE_INT8, comm, NULL));
    for (int rank = 0; rank < self->size; rank++)
        check_bytes(output[rank], rank);
}

static void put_and_get(const struct rank *self, LcalCommPtr comm, const char *input)
{
    static char fetched[LONG_BYTES];
    int next = (self->rank + 1) % RANKS;
    uint64_t *signal;
    char *block;

    CHECK_OK(LcalSymMalloc(comm, sizeof(*signal), (void **)&signal));
    CHECK_OK(LcalSymMalloc(comm, LONG_BYTES, (void **)&block));
    CHECK_OK(LcclPutSignal(block, input, LONG_BYTES, signal, 1, LCAL_SIGNAL_ADD, next, comm, NULL));
    CHECK_OK(LcclWaitSignal(signal, LCAL_CMP_EQ, 1, comm, NULL));
    check_bytes(block, (self->rank + RANKS - 1) % RANKS);
    memset(fetched, 0, sizeof(fetched));
    CHECK_OK(LcclGet(fetched, block, LONG_BYTES, next, comm, NULL));
    check_bytes(fetched, self->rank);
    CHECK_OK(LcclBarrier(comm, NULL));
}

static void use_a_part(const struct rank *self, LcalCommPtr comm, const char *input)
{
    LcalCommPtr part;

    CHECK_OK(LcalCommSplit(comm, 0, self->rank, &part));
    CHECK_OK(faults_sum(part, LONG_BYTES / 4));
    put_and_get(self, part, input);
    CHECK_OK(LcclCommDestroy(part));
}

/* The victim dies while the others' messages are on their way to it. */
static LcalCommPtr survive_a_kill(const struct rank *self, LcalCommPtr comm)
{
    LcalCommPtr survivors;

    rank_barrier(self);
    if (self->rank == VICTIM) {
        clock_sleep(300 * MILLISECOND);
        raise(SIGKILL);
    }
    CHECK_BLAME(faults_sum(comm, LONG_BYTES), LCAL_ERROR_PEER_LOST, self, VICTIM);
    CHECK_OK(LcalCommShrink(comm, &survivors));
    LcclCommDestroy(comm);
    faults_capture_log();
    LcalPrintDFX2Log(survivors);
    check_provider(self, faults_log());
    return survivors;
}

/* The guest has no debugger and keeps no core. */
static void print_stack(int number)
{
    void *frames[32];

    backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDOUT_FILENO);
    raise(number);
}

static void run(const struct rank *self)
{
    const struct expectation *expected = self->argument;
    LcalCommPtr comm = join(self);

    if (expected->is_full) {
        char *input = make_read_only(self->rank);

        make_collectives_and_sends(comm);
        gather_into_new_memory(self, comm);
        gather_read_only(self, comm, input);
        put_and_get(self, comm, input);
        use_a_part(self, comm, input);
        comm = survive_a_kill(self, comm);
    }
    CHECK_OK(faults_sum(comm, LONG_BYTES / 4));
    CHECK_OK(LcclCommDestroy(comm));
}

int main(int count, char **words)
{
    CHECK_THAT(count >= 4, "usage: %s brief|full PROVIDER WARNING [SETTING...]", words[0]);

    struct expectation expected = {strcmp(words[1], "full") == 0, words[2], words[3]};
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = print_stack, .sa_flags = SA_RESETHAND},
              NULL);
    /* A verbs device that was opened before a fork is of no use to the children. */
    return !job_run(run, (struct job){RANKS, JOB_FABRIC, .cold_fabric = true,
                                      .environment = (const char *const *)words + 4,
                                      .victims = expected.is_full ? RANK_BIT(VICTIM) : 0,
                                      .seconds = JOB_SECONDS, .argument = &expected});
}
