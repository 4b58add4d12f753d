/* Jobs over network namespaces, with uneven ranks on the hosts. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "support/job.h"
#include "support/network.h"
#include "support/trial.h"

TestSuite(hosts, .timeout = 300);

enum { HOSTS = 3, RANKS = 7 };

static const int uneven[RANKS] = {0, 1, 2, 0, 1, 0, 0};

static uint64_t bytes_sent_abroad(const struct rank *self, LcalCommPtr comm)
{
    uint64_t total = 0;

    for (int peer = 0; peer < self->size; peer++) {
        uint64_t bytes;

        CHECK_OK(LcalCommGetBytesSent(comm, peer, &bytes));
        total += uneven[peer] == uneven[self->rank] ? 0 : bytes;
    }
    return total;
}

/* No algorithm can send less than n out of a host, which shows that the counters count. */
static void check_traffic(const struct rank *self, const char *algorithm, HcclDataType type)
{
    const size_t bytes = 3 * MIB * trial_type_size(type);
    const double limit = type == HCCL_DATA_TYPE_BFP16 ? 1.04 : 1.02; /* for its range bits */
    uint64_t *sent = self->scratch;
    uint64_t from_host = 0;

    setenv("LCCL_ALGO", algorithm, true);
    LcalCommPtr comm = rank_join(self);
    trial_run((struct trial){ALLREDUCE, bytes / trial_type_size(type), type}, comm);
    sent[self->rank] = bytes_sent_abroad(self, comm);
    rank_barrier(self);
    for (int rank = 0; rank < self->size; rank++)
        from_host += uneven[rank] == uneven[self->rank] ? sent[rank] : 0;
    double share = (double)from_host / (2.0 * (double)bytes * (HOSTS - 1) / HOSTS);
    CHECK_THAT(from_host >= bytes && share <= limit, "%s sent %.3f times 2n(h-1)/h", algorithm,
               share);
    CHECK_OK(LcclCommDestroy(comm));
}

static void check_traffic_of_each(const struct rank *self)
{
    check_traffic(self, "hierarchical", HCCL_DATA_TYPE_FP32);
    check_traffic(self, "auto", HCCL_DATA_TYPE_FP32);
    check_traffic(self, "auto", HCCL_DATA_TYPE_BFP16);
}

Test(hosts, a_large_allreduce_on_mixed_links_sends_the_least_out_of_each_host)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(
        job_run(check_traffic_of_each, (struct job){RANKS, JOB_MIXED, uneven, .namespaces = true}));
}

static void check_host(const struct rank *self, LcalCommPtr comm)
{
    CommArgs *args;

    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    for (int peer = 0; peer < self->size; peer++)
        CHECK(!!args->peerMems[peer] == (uneven[peer] == uneven[self->rank]));
    for (int64_t count = 1; count <= 90000; count *= 300)
        trial_run_each((struct trial){.count = count,
                                      .type = HCCL_DATA_TYPE_FP32,
                                      .root = 4,
                                      .send_memory = self->rank % 2},
                       comm);
    CHECK_OK(LcclCommDestroy(comm));
}

/* The namespaces alone must tell the hosts apart: their names are the same. */
static void join_both_ways(const struct rank *self)
{
    LcalCommPtr comm;

    unsetenv("LCCL_HOSTID");
    CHECK_OK(LcalCommInitRank(rank_share_id(self, 2), self->size, self->rank, &comm));
    check_host(self, comm);
    CHECK_OK(LcalCommInitRankWithDomain(3, self->size, self->rank, &comm));
    check_host(self, comm);
}

Test(hosts, an_id_and_a_domain_span_hosts_with_mixed_links)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(join_both_ways,
                      (struct job){RANKS, JOB_MIXED, uneven, .namespaces = true,
                                   .environment = ENVIRONMENT("LCAL_COMM_ID=10.77.0.1:7000",
                                                              "LCCL_SECRET=ours")}));
}
