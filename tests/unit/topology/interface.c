#include <arpa/inet.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "fixture.h"
#include "topology/backend.h"
#include "topology/interface.h"

TestSuite(interface, .timeout = 60);

enum { LIVE = IFF_UP | IFF_RUNNING };

static struct interface made_up(const char *name, const char *text, unsigned flags)
{
    struct interface candidate = {.flags = flags};
    union address *address = &candidate.address;
    bool is_v6 = strchr(text, ':');

    snprintf(candidate.name, IF_NAMESIZE, "%s", name);
    address->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    cr_assert(is_v6 ? inet_pton(AF_INET6, text, &address->v6.sin6_addr)
                    : inet_pton(AF_INET, text, &address->v4.sin_addr));
    return candidate;
}

/* The name is valid until the next call. */
static const char *choice(const struct interface *candidates, int count, const char *filter,
                          const struct locality *locality, const struct socket_address *route)
{
    static struct interface_list ranked;

    cr_assert_eq(interface_rank_among(candidates, count, filter, route, &ranked), LCAL_SUCCESS,
                 "%s", error_text());
    return interface_pick(&ranked, route, locality)->name;
}

Test(interface, ipv4_comes_first_and_bridges_and_loopback_last)
{
    struct interface worst_first[] = {
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
        made_up("eth2", "192.0.2.1", IFF_UP),
        made_up("usb0", "169.254.0.1", LIVE),
        made_up("docker0", "192.0.2.2", LIVE),
        made_up("lo:1", "192.0.2.9", LIVE | IFF_LOOPBACK),
        made_up("eth1", "2001:db8::1", LIVE),
        made_up("eth0", "192.0.2.3", LIVE),
    };

    for (int count = 1; count <= COUNT_OF(worst_first); count++)
        cr_expect_str_eq(choice(worst_first, count, NULL, NULL, NULL), worst_first[count - 1].name);
    worst_first[3] = made_up("virbr0", "192.0.2.2", LIVE);
    cr_expect_str_eq(choice(worst_first, 6, "", NULL, NULL), "eth1");
    worst_first[6].is_bridge = true;
    cr_expect_str_eq(choice(worst_first, 7, "", NULL, NULL), "eth1");
}

Test(interface, down_and_link_local_ones_are_never_chosen)
{
    const struct interface list[] = {
        made_up("eth0", "192.0.2.1", 0),
        made_up("eth1", "fe80::1", LIVE),
        made_up("lo", "::1", LIVE | IFF_LOOPBACK),
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
    };
    struct interface_list ranked;

    cr_expect_str_eq(choice(list, 4, "", NULL, NULL), "lo");
    expect_refusal(interface_rank_among(list, 4, "eth", NULL, &ranked),
                   "LCCL_SOCKET_IFNAME=eth matches none");
    cr_expect_str_eq(strstr(error_text(), ": lo"), ": lo (::1), lo (127.0.0.1)");
    cr_expect_eq(interface_rank_among(list, 2, "", NULL, &ranked), LCAL_ERROR_BOOTSTRAP);
}

Test(interface, a_filter_lists_prefixes_or_exact_names_to_take_or_leave)
{
    const struct interface list[] = {
        made_up("eth10", "192.0.2.1", LIVE),
        made_up("eth1", "192.0.2.2", LIVE),
        made_up("ib0", "192.0.2.3", LIVE),
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
    };
    const char *cases[][2] = {
        {"eth1", "eth10"}, {"=eth1", "eth1"},  {"^eth1", "ib0"},   {"^=eth10", "eth1"},
        {"lo", "lo"},      {"wl, ib,", "ib0"}, {"^eth,,ib", "lo"}, {"=eth,lo", "lo"},
    };
    struct interface_list ranked;

    for (int index = 0; index < COUNT_OF(cases); index++)
        cr_expect_str_eq(choice(list, 4, cases[index][0], NULL, NULL), cases[index][1]);
    expect_refusal(interface_rank_among(list, 4, "ETH", NULL, &ranked),
                   "eth10 (192.0.2.1), eth1 (192.0.2.2), ib0");
    expect_refusal(interface_rank_among(list, 4, "=", NULL, &ranked), "matches none");
}

Test(interface, a_filter_also_takes_addresses_and_subnets)
{
    const struct interface list[] = {
        made_up("eth0", "10.0.255.1", LIVE),
        made_up("eth1", "10.1.0.1", LIVE),
        made_up("eth2", "10.1.128.1", LIVE),
        made_up("eth3", "2001:db8::1", LIVE),
    };
    const char *cases[][2] = {
        {"10.1.0.0/16", "eth1"},   {"10.1.200.7/17", "eth2"},     {"10.1.128.1", "eth2"},
        {"2001:db8::/32", "eth3"}, {"^eth0,10.1.0.0/17", "eth2"}, {"^0.0.0.0/0", "eth3"},
    };
    struct interface_list ranked;

    for (int index = 0; index < COUNT_OF(cases); index++)
        cr_expect_str_eq(choice(list, 4, cases[index][0], NULL, NULL), cases[index][1]);
    expect_refusal(interface_rank_among(list, 4, "10.1.0.0", NULL, &ranked), "matches none");
    expect_refusal(interface_rank_among(list, 4, "eth0,10.1.0.0/33", NULL, &ranked),
                   "'10.1.0.0/33' is not a subnet");
}

Test(interface, the_route_wins_if_the_filter_allows_and_shares_ranks_with_its_subnet_alone)
{
    struct interface list[] = {
        made_up("eth0", "10.0.0.1", LIVE),
        made_up("eth1", "10.1.0.1", LIVE),
        made_up("eth2", "10.1.0.2", LIVE),
    };
    struct socket_address route = socket_tcp(&list[2].address.any, 0);
    struct topology *flat = must_open("flat");

    list[0].subnet = 1;
    cr_expect_str_eq(choice(list, 3, "", &(struct locality){flat, NULL, 0}, &route), "eth2");
    cr_expect_str_eq(choice(list, 3, "", &(struct locality){flat, NULL, 1}, &route), "eth1");
    cr_expect_str_eq(choice(list, 3, "^eth2", &(struct locality){flat, NULL, 1}, &route), "eth0");
    topology_close(flat);
}

Test(interface, ranks_spread_evenly_over_equally_near_nics_whatever_their_stride)
{
    const struct nic nics[] = {{"a"}, {"a"}, {"b"}, {"c"}, {"d"}, {"elsewhere", .network = 1}};
    struct topology *flat = must_open("flat");

    for (int stride = 1; stride <= 8; stride *= 2) {
        int users[COUNT_OF(nics)] = {0};

        for (int rank = 0; rank < 16 * stride; rank += stride)
            users[nic_choose(nics, COUNT_OF(nics), &(struct locality){flat, NULL, rank})]++;
        cr_expect_arr_eq(users, ((int[]){4, 0, 4, 4, 4, 0}), sizeof(users), "stride %d", stride);
    }
    topology_close(flat);
}

Test(interface, a_nic_whose_name_the_topology_lacks_is_found_by_its_pci_address)
{
    const struct nic nics[] = {{"cxi0", "0000:3b:00.0"}, {"cxi1", "0000:d8:00.0"}};
    struct topology *topology = must_open("xml:" MACHINES "/two_cards.xml");

    for (int rank = 0; rank < 2; rank++) {
        struct place place = must_locate(topology, rank, 2);

        cr_expect_eq(nic_choose(nics, 2, &(struct locality){topology, &place}), rank);
    }
    topology_close(topology);
}

Test(interface, each_rank_takes_the_nearest_among_equals)
{
    const struct interface list[] = {
        made_up("tun0", "192.0.2.1", LIVE),
        made_up("eth0", "192.0.2.2", LIVE),
        made_up("eth1", "192.0.2.3", LIVE),
        made_up("eth3", "192.0.2.4", LIVE),
    };
    const char *nearest[] = {"eth0", "eth1", "eth3", "eth3"};
    struct topology *topology = must_open("xml:" MACHINES "/split_packages.xml");

    for (int rank = 0; rank < COUNT_OF(nearest); rank++) {
        struct place place = must_locate(topology, rank, COUNT_OF(nearest));

        cr_expect_str_eq(choice(list, 4, "", &(struct locality){topology, &place, rank}, NULL),
                         nearest[rank]);
    }
    topology_close(topology);
}

static int count_question(void *questions, const struct place *place, const char *name)
{
    (void)place;
    (void)name;
    return ++*(int *)questions;
}

Test(interface, distances_are_asked_for_only_when_the_best_tie)
{
    const struct interface list[] = {
        made_up("docker0", "192.0.2.1", LIVE), made_up("docker1", "192.0.2.2", LIVE),
        made_up("eth0", "192.0.2.3", LIVE),    made_up("eth0", "192.0.2.4", LIVE),
        made_up("eth1", "192.0.2.5", LIVE),
    };
    const struct topology_backend counting = {.nic_distance = count_question};
    int questions = 0;
    struct topology topology = {.backend = &counting, .state = &questions};

    choice(list, 4, "", &(struct locality){&topology}, NULL);
    cr_expect_eq(questions, 0);
    choice(list, 5, "", &(struct locality){&topology}, NULL);
    cr_expect_gt(questions, 0);
}

Test(interface, this_hosts_loopback_is_found_by_name)
{
    struct interface chosen;

    cr_assert_eq(interface_choose("=lo", NULL, NULL, &chosen), LCAL_SUCCESS);
    cr_expect_str_eq(chosen.name, "lo");
    cr_expect_eq(chosen.address.v4.sin_family, AF_INET);
    cr_expect_eq(ntohl(chosen.address.v4.sin_addr.s_addr), INADDR_LOOPBACK);
    cr_expect_eq(chosen.address.v4.sin_port, 0);
    expect_refusal(interface_choose("absent", NULL, NULL, &chosen), "LCCL_SOCKET_IFNAME=absent");
}
