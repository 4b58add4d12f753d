/* Hosts with addresses that lead nowhere, and with firewalls. Every address here belongs to a
 * namespace that the test made. */
#include <stdio.h>
#include <stdlib.h>

#include "support/faults.h"
#include "support/internals.h"
#include "support/network.h"

TestSuite(addresses, .timeout = TEST_SECONDS);

/* Shell commands, in which $h counts the hosts from 1, and `add` gives the wire an address. */
#define GOOD "add 10.77.0.$h/24"
#define BLACK_HOLE                                                                                 \
    "ip neighbour add 10.77.0.99 lladdr 02:00:00:00:00:01 dev $w; ip route add default via "       \
    "10.77.0.99"

struct network {
    const char *commands;
    const char *chosen; /* what every rank's address starts with */
    const char *comm_id;
};

static void configure(const struct rank *self, const char *commands)
{
    CHECK(network_command("set -e; h=%d w=" NETWORK_INTERFACE "; add() { ip address add \"$@\" dev "
                          "$w; }; ip -4 address flush dev $w; %s",
                          self->rank + 1, commands));
    rank_barrier(self);
}

static void check_and_leave(LcalCommPtr comm, const char *chosen)
{
    struct socket_address own = internals_control_address(comm, LISTENER_TCP);
    char text[SOCKET_TEXT_BYTES];

    CHECK_THAT(strstr(socket_host(&own, text), chosen) == text, "it chose %s", text);
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

static void join_both_ways(const struct rank *self)
{
    const struct network *network = self->argument;
    LcalCommPtr comm;

    configure(self, network->commands);
    check_and_leave(rank_join(self), network->chosen);
    setenv("LCAL_COMM_ID", network->comm_id, true);
    CHECK_OK(LcalCommInitRankLocal(self->size, self->rank, &comm));
    check_and_leave(comm, network->chosen);
}

#define UNSET "LCCL_SOCKET_IFNAME=", "LCCL_SECRET=sesame", "MASTER_ADDR=", "LCCL_INIT_TIMEOUT=20"

static void run(void (*body)(const struct rank *self), const void *argument, const char *setting)
{
    SKIP_WITHOUT_NAMESPACES();
    cr_assert(job_run(body, (struct job){3, JOB_FABRIC, .namespaces = true, .argument = argument,
                                         .environment = ENVIRONMENT(UNSET, setting)}));
}

static void expect_to_work(const char *commands, const char *chosen, const char *comm_id)
{
    run(join_both_ways, &(struct network){commands, chosen, comm_id}, NULL);
}

Test(addresses, first_ones_that_are_link_local_or_private_or_the_same_everywhere_are_passed_over)
{
    expect_to_work("add 169.254.$h.1/24; add 10.$h.0.1/24; add 10.99.0.1/24; " GOOD "; " BLACK_HOLE,
                   "10.77.0.", "10.77.0.1:29500");
}

Test(addresses, a_first_network_that_only_some_hosts_share_is_passed_over)
{
    expect_to_work("[ $h = 3 ] || add 10.5.0.$h/24; " GOOD, "10.77.0.", "10.77.0.1:29500");
}

Test(addresses, a_routed_one_on_loopback_is_used)
{
    expect_to_work("add 169.254.$h.1/24; ip address add 10.6.0.$h/32 dev lo; "
                   "ip route add 10.6.0.0/24 dev $w src 10.6.0.$h",
                   "10.6.0.", "10.6.0.1:29500");
}

Test(addresses, ipv6_is_used_beside_more_useless_ipv4_than_an_id_holds)
{
    expect_to_work("for n in 1 2 3 4 5 6 7 8 9; do add 10.$h.$n.1/24; done; add fd77::$h/64 nodad",
                   "fd77::", "[fd77::1]:29500");
}

#define TWO_NETWORKS GOOD "; add 10.8.0.$h/24"

Test(addresses, a_subnet_in_the_filter_beats_the_route_to_rank_0)
{
    run(join_both_ways, &(struct network){TWO_NETWORKS, "10.8.0.", "10.77.0.1:29500"},
        "LCCL_SOCKET_IFNAME=10.8.0.0/16");
}

Test(addresses, an_id_prefers_the_route_to_the_launchers_master)
{
    run(join_both_ways, &(struct network){TWO_NETWORKS, "10.8.0.", "10.8.0.1:29500"},
        "MASTER_ADDR=10.8.0.2");
}

/* Each other host has rank 0's first address too, and a server of another job on the same port. */
static void join_past_a_stranger(const struct rank *self)
{
    LcalUniqueId strangers;

    configure(self, "add 10.99.0.1/24; " GOOD);
    setenv("LCCL_PORT_RANGE", "21000-21000", true);
    if (self->rank > 0)
        CHECK_OK(LcalGetUniqueId(&strangers, 0));

    LcalUniqueId id = rank_share_id(self, 0);
    LcalCommPtr comm;
    unsetenv("LCCL_PORT_RANGE");
    CHECK_OK(LcalCommInitRank(id, self->size, self->rank, &comm));
    check_and_leave(comm, "10.77.0.");
}

Test(addresses, one_that_leads_to_a_stranger_is_passed_over)
{
    run(join_past_a_stranger, NULL, NULL);
}

/* ---- Firewalls ---- */

#define WALL(rule)                                                                                 \
    "nft 'table inet wall { chain come { type filter hook input priority 0; "                      \
    "tcp flags syn / syn,ack " rule "; }; }'"
#define FIREWALL(rule) GOOD "; " WALL(rule)

static void work_behind_a_firewall(const struct rank *self)
{
    LcalCommPtr part;
    LcalCommPtr shrunk;

    configure(self, FIREWALL("tcp dport != 21000-21005 reject with tcp reset"));
    LcalCommPtr comm = faults_join(self);
    CHECK_OK(LcalCommSplit(comm, 0, 0, &part));
    CHECK_OK(faults_sum(part, SMALL));
    rank_barrier(self);
    CHECK_OK(LcalCommShrink(comm, &shrunk));
    CHECK_OK(faults_sum(shrunk, SMALL));
    LcclCommDestroy(part);
    LcclCommDestroy(comm);
    CHECK_OK(LcclCommDestroy(shrunk));
}

Test(addresses, every_listener_on_the_fabric_keeps_to_the_port_range)
{
    run(work_behind_a_firewall, NULL, "LCCL_PORT_RANGE=21000-21005");
}

static void run_out_of_ports(const struct rank *self)
{
    LcalCommPtr comm;

    configure(self, GOOD);
    CHECK_ERROR(LcalCommInitRank(rank_share_id(self, 0), self->size, self->rank, &comm),
                LCAL_ERROR_BOOTSTRAP, "every port of LCCL_PORT_RANGE=21000-21000 is in use");
}

Test(addresses, a_port_range_that_is_too_short_is_named)
{
    run(run_out_of_ports, NULL, "1:LCCL_PORT_RANGE=21000-21000");
}

static void be_refused_by_the_server(const struct rank *self)
{
    LcalCommPtr comm;

    configure(self, FIREWALL("reject with tcp reset") "; add 10.8.0.$h/24");

    LcalUniqueId id = rank_share_id(self, 0);
    if (self->rank > 0) {
        CHECK_ERROR(LcalCommInitRank(id, self->size, self->rank, &comm), LCAL_ERROR_BOOTSTRAP,
                    "(10.77.0.1:21000: Connection refused; 10.8.0.1:21000: Connection refused); "
                    "check that no firewall");
        setenv("LCCL_INIT_TIMEOUT", "0.3", true);
        setenv("LCAL_COMM_ID", "10.9.0.1:29500", true);
        CHECK_ERROR(LcalCommInitRankLocal(self->size, self->rank, &comm), LCAL_ERROR_TIMEOUT,
                    "(10.9.0.1:29500: Network is unreachable)");
    }
    rank_barrier(self);
}

Test(addresses, a_failure_to_reach_the_server_lists_each_address_and_its_outcome)
{
    run(be_refused_by_the_server, NULL, "LCCL_PORT_RANGE=21000-21000");
}

static void be_refused_by_a_peer(const struct rank *self)
{
    LcalCommPtr comm;

    configure(self, self->rank == 2 ? FIREWALL("reject with tcp reset") : GOOD);
    CHECK_ERROR(LcalCommInitRank(rank_share_id(self, 0), self->size, self->rank, &comm),
                LCAL_ERROR_PEER_LOST, " tried 10.77.0.3:");
    CHECK(strstr(LcalGetLastError(), ": Connection refused)"));
}

Test(addresses, a_refusal_by_a_peer_names_its_address)
{
    run(be_refused_by_a_peer, NULL, NULL);
}

struct wall {
    const char *rule;
    const char *outcome;
};

/* The wall goes up after init, so it meets only the fabric's connections, which come on first use.
 */
static void be_walled_off_from_the_fabric(const struct rank *self)
{
    const struct wall *wall = self->argument;

    configure(self, GOOD);

    LcalCommPtr comm = rank_join(self);
    CHECK(network_command(WALL("%s"), wall->rule));
    rank_barrier(self);
    CHECK_ERROR(faults_sum(comm, SMALL), LCAL_ERROR_TRANSPORT, wall->outcome);
    CHECK_THAT(strstr(LcalGetLastError(), "(10.77.0."), "%s", LcalGetLastError());
    LcclCommDestroy(comm);
}

Test(addresses, a_refusal_of_the_fabrics_connections_fails_the_call)
{
    run(be_walled_off_from_the_fabric,
        &(struct wall){"reject with tcp reset", ": Connection refused); check that no firewall"},
        NULL);
}

Test(addresses, a_wall_that_drops_the_fabrics_connections_fails_the_call)
{
    run(be_walled_off_from_the_fabric,
        &(struct wall){"drop", ": no answer); check that no firewall"}, "LCCL_HOST_TIMEOUT=2");
}

static void meet_a_stopped_peer(const struct rank *self)
{
    configure(self, GOOD);

    LcalCommPtr comm = rank_join(self);
    rank_barrier(self);
    if (self->rank == 2) {
        raise(SIGSTOP);
    } else {
        faults_await_stop(self, 2);
        if (self->rank == 0)
            CHECK(network_command("(sleep 6; kill -CONT %d) &", (int)rank_pid(self, 2)));
    }
    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(addresses, a_peer_that_is_stopped_at_the_fabrics_first_connection_is_not_taken_for_a_wall)
{
    run(meet_a_stopped_peer, NULL, NULL);
}
