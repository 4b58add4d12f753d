#include <arpa/inet.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "fixture.h"
#include "topology/backend.h"
#include "topology/interface.h"

TestSuite(interface, .timeout = 60);

enum { LIVE = IFF_UP | IFF_RUNNING };

static struct interface_candidate made_up(const char *name, const char *text, unsigned flags)
{
    struct interface_candidate candidate = {.flags = flags};
    union address *address = &candidate.interface.address;
    bool is_v6 = strchr(text, ':');

    snprintf(candidate.interface.name, IF_NAMESIZE, "%s", name);
    address->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    cr_assert(is_v6 ? inet_pton(AF_INET6, text, &address->v6.sin6_addr)
                    : inet_pton(AF_INET, text, &address->v4.sin_addr));
    return candidate;
}

/* The name is valid until the next call. */
static const char *choice(const struct interface_candidate *candidates, int count,
                          const char *filter, struct topology *topology, const struct place *place)
{
    static struct interface chosen;

    cr_assert_eq(interface_choose_among(candidates, count, filter, topology, place, &chosen),
                 LCAL_SUCCESS, "%s", error_text());
    return chosen.name;
}

Test(interface, ipv4_comes_first_and_bridges_and_loopback_last)
{
    struct interface_candidate worst_first[] = {
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
        made_up("eth2", "192.0.2.1", IFF_UP),
        made_up("docker0", "192.0.2.2", LIVE),
        made_up("eth1", "2001:db8::1", LIVE),
        made_up("eth0", "192.0.2.3", LIVE),
    };

    for (int count = 1; count <= COUNT_OF(worst_first); count++)
        cr_expect_str_eq(choice(worst_first, count, NULL, NULL, NULL),
                         worst_first[count - 1].interface.name);
    worst_first[2] = made_up("virbr0", "192.0.2.2", LIVE);
    cr_expect_str_eq(choice(worst_first, 4, "", NULL, NULL), "eth1");
    worst_first[4].is_bridge = true;
    cr_expect_str_eq(choice(worst_first, 5, "", NULL, NULL), "eth1");
}

Test(interface, down_and_link_local_ones_are_never_chosen)
{
    const struct interface_candidate list[] = {
        made_up("eth0", "192.0.2.1", 0),
        made_up("eth1", "fe80::1", LIVE),
        made_up("lo", "::1", LIVE | IFF_LOOPBACK),
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
    };
    struct interface chosen;

    cr_expect_str_eq(choice(list, 4, "", NULL, NULL), "lo");
    expect_refusal(interface_choose_among(list, 4, "eth", NULL, NULL, &chosen),
                   "LCCL_SOCKET_IFNAME=eth matches none");
    cr_expect_str_eq(strrchr(error_text(), ':'), ": lo");
    cr_expect_eq(interface_choose_among(list, 2, "", NULL, NULL, &chosen), LCAL_ERROR_BOOTSTRAP);
}

Test(interface, a_filter_lists_prefixes_or_exact_names_to_take_or_leave)
{
    const struct interface_candidate list[] = {
        made_up("eth10", "192.0.2.1", LIVE),
        made_up("eth1", "192.0.2.2", LIVE),
        made_up("ib0", "192.0.2.3", LIVE),
        made_up("lo", "127.0.0.1", LIVE | IFF_LOOPBACK),
    };
    const char *cases[][2] = {
        {"eth1", "eth10"}, {"=eth1", "eth1"},  {"^eth1", "ib0"},   {"^=eth10", "eth1"},
        {"lo", "lo"},      {"wl, ib,", "ib0"}, {"^eth,,ib", "lo"}, {"=eth,lo", "lo"},
    };
    struct interface chosen;

    for (int index = 0; index < COUNT_OF(cases); index++)
        cr_expect_str_eq(choice(list, 4, cases[index][0], NULL, NULL), cases[index][1]);
    expect_refusal(interface_choose_among(list, 4, "ETH", NULL, NULL, &chosen),
                   "eth10, eth1, ib0, lo");
    expect_refusal(interface_choose_among(list, 4, "=", NULL, NULL, &chosen), "matches none");
}

Test(interface, each_rank_takes_the_nearest_among_equals)
{
    const struct interface_candidate list[] = {
        made_up("tun0", "192.0.2.1", LIVE),
        made_up("eth0", "192.0.2.2", LIVE),
        made_up("eth1", "192.0.2.3", LIVE),
        made_up("eth3", "192.0.2.4", LIVE),
    };
    const char *nearest[] = {"eth0", "eth1", "eth3", "eth3"};
    struct topology *topology = must_open("xml:" MACHINES "/split_packages.xml");

    for (int rank = 0; rank < COUNT_OF(nearest); rank++) {
        struct place place = must_locate(topology, rank, COUNT_OF(nearest));

        cr_expect_str_eq(choice(list, 4, "", topology, &place), nearest[rank]);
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
    const struct interface_candidate list[] = {
        made_up("docker0", "192.0.2.1", LIVE), made_up("docker1", "192.0.2.2", LIVE),
        made_up("eth0", "192.0.2.3", LIVE),    made_up("eth0", "192.0.2.4", LIVE),
        made_up("eth1", "192.0.2.5", LIVE),
    };
    const struct topology_backend counting = {.nic_distance = count_question};
    int questions = 0;
    struct topology topology = {.backend = &counting, .state = &questions};

    choice(list, 4, "", &topology, &(struct place){0});
    cr_expect_eq(questions, 0);
    choice(list, 5, "", &topology, &(struct place){0});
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
