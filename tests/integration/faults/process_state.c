/* The environment and the standard descriptors belong to the program, not to the library. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "support/faults.h"

TestSuite(process_state, .timeout = TEST_SECONDS);

static uint64_t hash_environment(void)
{
    uint64_t hash = 1;

    for (char **entry = environ; *entry; entry++)
        hash = hash_add_text(hash, *entry);
    return hash;
}

JOB_TEST(process_state, loading_and_using_the_fabric_leaves_the_environment_as_it_was, 3, JOB_MIXED,
         .cold_fabric = true)
{
    uint64_t before = hash_environment();
    LcalCommPtr comm = faults_join(self);

    CHECK_OK(faults_sum(comm, LARGE));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(hash_environment() == before);
}

static void close_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        close(descriptor);
}

/* As they must here, and in any program that this one starts. */
static bool standard_descriptors_act_closed(void)
{
    char byte = 0;

    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (write(descriptor, &byte, 1) >= 0 || errno != EBADF || read(descriptor, &byte, 1) >= 0 ||
            errno != EBADF || fcntl(descriptor, F_GETFD) == 0)
            return false;
    return true;
}

/* They are closed anew before each step, so that no step relies on an earlier one. */
static void closed_standard_descriptors_stay_unused(const struct rank *self)
{
    int report = dup(STDERR_FILENO);
    LcalCommPtr part;
    void *memory;

    close_standard_descriptors();
    CHECK(aclrtMalloc(&memory, MIB, ACL_MEM_MALLOC_HUGE_FIRST) == 0);
    bool after_malloc = standard_descriptors_act_closed();

    close_standard_descriptors();
    LcalCommPtr comm = rank_join(self);
    CHECK_OK(faults_sum(comm, LARGE));
    bool after_init = standard_descriptors_act_closed();

    rank_barrier(self);
    close_standard_descriptors();
    CHECK_OK(LcalCommSplit(comm, 0, 0, &part));
    CHECK_OK(faults_sum(part, LARGE));
    bool after_split = standard_descriptors_act_closed();

    dup2(report, STDERR_FILENO);
    CHECK(after_malloc);
    CHECK(after_init);
    CHECK(after_split);
    CHECK_OK(LcclCommDestroy(part));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(fcntl(STDERR_FILENO, F_GETFD) == 0);
}

TEST_ON_EACH_BACKEND(process_state, closed_standard_descriptors_stay_unused, .size = 3,
                     .environment = ENVIRONMENT("LCCL_DEBUG_FILE=/dev/null"))
