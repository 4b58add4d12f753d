/* Every address here belongs to a namespace that the test made. */
#include "support/network.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/faults.h"
#include "support/hooks.h"
#include "support/internals.h"
#include "support/packet_loss.h"

TestSuite(network, .timeout = TEST_SECONDS);

/* Both reach the bootstrap server. Their packets for each other go to a card that does not
 * exist. */
static void join_despite_a_gap(const struct rank *self)
{
    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;

    if (self->rank > 0)
        CHECK(network_command("ip neighbour add 10.77.0.%d lladdr 02:00:00:00:00:01 dev %s",
                              4 - self->rank, NETWORK_INTERFACE));
    CHECK_BLAME(LcalCommInitRank(id, self->size, self->rank, &comm), LCAL_ERROR_TIMEOUT, self, 2);
    CHECK(strstr(LcalGetLastError(), "cannot be reached from rank 1 (10.77.0.3:"));
    CHECK(strstr(LcalGetLastError(), ": no answer)"));
}

Test(network, two_hosts_that_cannot_reach_each_other_in_init_are_named)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(join_despite_a_gap,
                      (struct job){3, JOB_FABRIC, .namespaces = true,
                                   .environment = ENVIRONMENT("LCCL_INIT_TIMEOUT=5")}));
}

static void lose_packets(const struct rank *self)
{
    if (self->rank == 1)
        CHECK(loss_set(1));
    LcalCommPtr comm = faults_join(self);
    for (int call = 0; call < 300; call++)
        CHECK_OK(faults_sum(comm, call % 10 ? SMALL : LARGE / 8));
    CHECK_OK(LcclCommDestroy(comm));
    CHECK(self->rank != 1 || loss_has_happened());
}

Test(network, lost_packets_do_not_change_results_on_the_fabric)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(lose_packets, (struct job){2, JOB_FABRIC, .namespaces = true}));
}

/* Both hosts give docker0 one address, so a rank that chose it would be out of reach. */
static void join_as_containers(const struct rank *self)
{
    char address[HOST_NAME_MAX + 8] = "";
    LcalCommPtr comm;
    CommArgs *args;

    CHECK(network_command("ip link add docker0 up type bridge && ip link add inner up master "
                          "docker0 type veth peer name outer && ip link set outer up && "
                          "ip address add 10.77.1.1/24 dev docker0"));
    comm = faults_join(self);
    CHECK_OK(LcalGetCommArgsHost(comm, &args));
    CHECK(args->extraFlag & LCAL_FLAG_FABRIC && !args->peerMems[1 - self->rank]);
    CHECK(hooks.lookups == 0);
    CHECK_OK(LcclCommDestroy(comm));

    gethostname(address, HOST_NAME_MAX);
    if (strcmp(address, "localhost") == 0)
        return;
    snprintf(address + strlen(address), 8, ":29500");
    setenv("LCAL_COMM_ID", address, true);
    hooks.address = self->rank == 0 ? "127.0.1.1" : "10.77.0.1";
    CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(network, containers_with_one_name_use_the_fabric_despite_docker0_and_127_0_1_1)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(
        join_as_containers,
        (struct job){2, JOB_FABRIC, .namespaces = true,
                     .environment = ENVIRONMENT("LCCL_BACKEND=", "LCCL_HOSTID=",
                                                "LCCL_SOCKET_IFNAME=", "LCCL_SECRET=sesame")}));
}

Test(network, an_unknown_interface_is_an_error)
{
    LcalCommPtr comm;

    setenv("LCCL_SOCKET_IFNAME", "=nosuch0", true);
    cr_assert_eq(LcalCommInitRankLocal(2, 0, &comm), LCAL_ERROR_PARA_CHECK_FAIL);
    cr_assert(strstr(LcalGetLastError(), "nosuch0"), "%s", LcalGetLastError());
}
