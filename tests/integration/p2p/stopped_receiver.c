/* A rank stages its long sends to all local peers in one pool, which one of them must not block. */
#include <sys/mman.h>

#include "support/faults.h"

TestSuite(stopped_receiver, .timeout = TEST_SECONDS);

enum { WORDS = 2 << 20 };

static _Alignas(64 * KIB) int32_t words[WORDS];

static void stop_at_first_write(int number)
{
    (void)number;
    mprotect(words, sizeof(words), PROT_READ | PROT_WRITE);
    raise(SIGSTOP);
}

JOB_TEST(stopped_receiver, holds_up_no_send_to_another_rank, 3, .seconds = 30)
{
    LcalCommPtr comm = faults_join(self);
    aclrtStream stream;

    CHECK_OK(aclrtCreateStream(&stream));
    if (self->rank == 0) {
        for (int i = 0; i < WORDS; i++)
            words[i] = i;
        CHECK_OK(LcclSend(words, WORDS, HCCL_DATA_TYPE_INT32, 1, 0, comm, stream));
        faults_await_stop(self, 1);
        CHECK_OK(LcclSend(words, WORDS, HCCL_DATA_TYPE_INT32, 2, 0, comm, NULL));
        kill(rank_pid(self, 1), SIGCONT);
    } else {
        if (self->rank == 1) {
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stop_at_first_write}, NULL);
            CHECK(mprotect(words, sizeof(words), PROT_NONE) == 0);
        }
        CHECK_OK(LcclRecv(words, WORDS, HCCL_DATA_TYPE_INT32, 0, 0, comm, NULL));
        for (int i = 0; i < WORDS; i++)
            CHECK(words[i] == i);
    }
    CHECK_OK(aclrtDestroyStream(stream));
    CHECK_OK(LcclCommDestroy(comm));
}
