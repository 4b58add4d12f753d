#include "transport/fabric/adapter.h"

#include <limits.h>
#include <stdio.h>

enum { UNRANKED = INT_MAX };

struct adapter {
    const struct fi_info *entry;
    uint32_t mbits;
    int penalty; /* of its address */
    int order;   /* in the list of interfaces */
};

union address *adapter_ip_address(const struct fi_info *entry)
{
    union address *address = entry->src_addr;
    bool is_socket = entry->addr_format == FI_SOCKADDR || entry->addr_format == FI_SOCKADDR_IN ||
                     entry->addr_format == FI_SOCKADDR_IN6;

    return is_socket && address &&
                   (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6)
               ? address
               : NULL;
}

/* False if it may not be used. verbs lists each port under its InfiniBand address too, which says
 * nothing of the interface. */
static bool describe(const struct fi_info *entry, const struct fabric_site *site,
                     const struct interface_list *allowed, struct adapter *adapter)
{
    const union address *address = adapter_ip_address(entry);
    const struct fi_link_attr *link = entry->nic ? entry->nic->link_attr : NULL;

    *adapter = (struct adapter){entry, link ? link->speed / 1000000 : 0, UNRANKED, UNRANKED};
    if (link && link->state == FI_LINK_DOWN)
        return false;
    if (!address)
        return entry->addr_format != FI_SOCKADDR_IB || !site->filter || !*site->filter;
    for (int i = 0; i < allowed->count; i++) {
        if (socket_is_same_host(&allowed->at[i].address.any, &address->any)) {
            adapter->penalty = interface_penalty(&allowed->at[i]);
            adapter->order = i;
            return true;
        }
    }
    return false;
}

/* Negative if `one` is the better. Any IP address beats none. */
static int compare(const struct adapter *one, const struct adapter *other)
{
    if ((one->order == UNRANKED) == (other->order == UNRANKED) && one->mbits != other->mbits)
        return one->mbits > other->mbits ? -1 : 1;
    return (one->penalty > other->penalty) - (one->penalty < other->penalty);
}

static struct nic nic_of(const struct fi_info *entry)
{
    const struct fi_device_attr *device = entry->nic ? entry->nic->device_attr : NULL;
    const struct fi_bus_attr *bus = entry->nic ? entry->nic->bus_attr : NULL;
    struct nic nic = {device && device->name ? device->name : entry->domain_attr->name ?: ""};

    if (bus && bus->bus_type == FI_BUS_PCI)
        snprintf(nic.pci, sizeof(nic.pci), "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                 bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
    return nic;
}

int adapter_choose(const struct fi_info *entries, const struct fabric_site *site,
                   struct provider_choice *choice, const struct fi_info **chosen)
{
    struct interface_list allowed;
    struct adapter best[MAX_NICS]; /* the first is the one that all would share */
    struct nic nics[MAX_NICS];
    int count = 0;

    TRY(interface_rank(site->filter, site->route, &allowed));
    for (const struct fi_info *entry = entries; entry; entry = entry->next) {
        struct adapter adapter;

        if (!describe(entry, site, &allowed, &adapter) || (count && compare(&adapter, best) > 0))
            continue;
        count = count && compare(&adapter, best) == 0 ? count : 0;
        if (count == MAX_NICS)
            continue;

        int slot = count++;
        for (; slot && best[slot - 1].order > adapter.order; slot--)
            best[slot] = best[slot - 1];
        best[slot] = adapter;
    }
    if (!count && site->filter && *site->filter)
        return error_set(LCAL_ERROR_TRANSPORT,
                         "LCCL_SOCKET_IFNAME=%.100s matches the interface of no active device",
                         site->filter);
    if (!count)
        return error_set(LCAL_ERROR_TRANSPORT, "no device is active and has an address");
    for (int i = 0; i < count; i++)
        nics[i] = nic_of(best[i].entry);

    int index =
        provider_choice_shares_nic(choice->number) ? 0 : nic_choose(nics, count, site->locality);
    choice->is_spread = index != 0;
    choice->link_mbits = best[index].mbits;
    *chosen = best[index].entry;
    return 0;
}
