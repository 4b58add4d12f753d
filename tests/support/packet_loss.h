/* Packet loss on the wire of a rank's network namespace, by nftables. */
#ifndef TESTS_SUPPORT_PACKET_LOSS_H
#define TESTS_SUPPORT_PACKET_LOSS_H

#include "support/network.h"

enum { ALL_PACKETS = 100 };

/* Drops this share of the packets that come and of those that go. */
static inline bool loss_set(int percent)
{
    return network_command("nft 'table inet loss { counter lost { }; "
                           "chain come { type filter hook input priority 0; "
                           "iifname " NETWORK_INTERFACE " jump lose; }; "
                           "chain go { type filter hook postrouting priority 0; "
                           "oifname " NETWORK_INTERFACE " jump lose; }; "
                           "chain lose { numgen random mod 100 <= %d counter name lost drop; }; }'",
                           percent - 1);
}

static inline bool loss_end(void)
{
    return network_command("nft delete table inet loss");
}

static inline bool loss_has_happened(void)
{
    return network_command("nft list counter inet loss lost | grep -q 'packets [1-9]'");
}

#endif
