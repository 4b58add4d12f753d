#include "topology/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

/* Each outweighs all those before it together. */
enum {
    PENALTY_IPV6 = 1,
    PENALTY_ON_LOOPBACK = 2,
    PENALTY_BRIDGE = 4,
    PENALTY_LINK_LOCAL = 8,
    PENALTY_NO_CARRIER = 16,
    PENALTY_LOOPBACK = 32
};

enum { LINK_LOCAL_NET = 169 << 8 | 254 };

/* ---- Subnets ---- */

static int bits_of(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? 128 : 32;
}

static const uint8_t *bytes_of(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? address->v6.sin6_addr.s6_addr
                                              : (const uint8_t *)&address->v4.sin_addr;
}

static uint64_t subnet_of(const union address *address, int prefix_bits)
{
    uint64_t hash = hash_add(address->any.sa_family, prefix_bits);

    for (int bit = 0; bit < prefix_bits; bit += 8)
        hash = hash_add(hash, bytes_of(address)[bit / 8] >> MAX(bit + 8 - prefix_bits, 0));
    return hash;
}

/* Reads ADDRESS or ADDRESS/BITS. */
static bool read_subnet(const char *item, size_t length, union address *address, int *prefix_bits)
{
    char copy[INET6_ADDRSTRLEN + sizeof("/128")];
    char *rest = copy;
    long long bits;

    if (snprintf(copy, sizeof(copy), "%.*s", (int)length, item) >= (int)sizeof(copy))
        return false;
    strsep(&rest, "/");
    if (inet_pton(AF_INET, copy, &address->v4.sin_addr))
        address->any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, copy, &address->v6.sin6_addr))
        address->any.sa_family = AF_INET6;
    else
        return false;
    bits = bits_of(address);
    if (rest && !text_to_integer(rest, 0, bits, &bits))
        return false;
    *prefix_bits = (int)bits;
    return true;
}

/* ---- The filter: [^][=]ITEM,ITEM... ---- */

static int match_item(const char *item, size_t length, bool exact,
                      const struct interface *interface, bool *matches)
{
    union address subnet;
    int bits;

    if (read_subnet(item, length, &subnet, &bits))
        *matches |= subnet.any.sa_family == interface->address.any.sa_family &&
                    subnet_of(&subnet, bits) == subnet_of(&interface->address, bits);
    else if (memchr(item, '/', length))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "in LCCL_SOCKET_IFNAME, '%.*s' is not a subnet such as 10.1.0.0/16",
                         (int)MIN(length, 100), item);
    else
        *matches |= length && strncmp(interface->name, item, length) == 0 &&
                    (!exact || !interface->name[length]);
    return 0;
}

static int apply_filter(const char *filter, const struct interface *interface, bool *passes)
{
    bool excluding = *filter == '^';
    bool exact = filter[excluding] == '=';
    bool matches = !*filter;

    for (const char *item = filter + excluding + exact; *item;) {
        size_t length = strcspn(item, ", ");

        TRY(match_item(item, length, exact, interface, &matches));
        item += length ? length : 1;
    }
    *passes = matches != excluding;
    return 0;
}

/* ---- Ranking ---- */

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* A link-local IPv6 address means nothing without a scope, which differs from host to host. */
static bool is_usable(const struct interface *interface)
{
    const union address *address = &interface->address;

    return (interface->flags & IFF_UP) &&
           !(address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr));
}

int interface_penalty(const struct interface *interface)
{
    const union address *address = &interface->address;
    int penalty = 0;

    if (address->any.sa_family == AF_INET6)
        penalty += PENALTY_IPV6;
    else if (ntohl(address->v4.sin_addr.s_addr) >> 16 == LINK_LOCAL_NET)
        penalty += PENALTY_LINK_LOCAL;
    if (interface->flags & IFF_LOOPBACK)
        penalty += PENALTY_ON_LOOPBACK;
    if (interface->is_bridge || starts_with(interface->name, "docker") ||
        starts_with(interface->name, "virbr"))
        penalty += PENALTY_BRIDGE;
    /* Not refused: the kernel reports the carrier of a new link up to a second late. */
    if (!(interface->flags & IFF_RUNNING))
        penalty += PENALTY_NO_CARRIER;
    if (socket_is_loopback(&address->any))
        penalty += PENALTY_LOOPBACK;
    return penalty;
}

static bool is_route(const struct interface *interface, const struct socket_address *route)
{
    return route && socket_is_same_host(&interface->address.any, &route->any) &&
           !socket_is_loopback(&route->any);
}

static int order_of(const struct interface *interface, const struct socket_address *route)
{
    return is_route(interface, route) ? -1 : interface_penalty(interface);
}

/* A full list loses its worst. */
static void insert(struct interface_list *list, const struct interface *interface,
                   const struct socket_address *route)
{
    int slot = list->count;

    for (; slot && order_of(&list->at[slot - 1], route) > order_of(interface, route); slot--)
        if (slot < MAX_NICS)
            list->at[slot] = list->at[slot - 1];
    if (slot < MAX_NICS)
        list->at[slot] = *interface;
    list->count = MIN(list->count + 1, MAX_NICS);
}

static int refuse(const struct interface *all, int count, const char *filter)
{
    char buffer[ERROR_TEXT_BYTES];
    char host[SOCKET_TEXT_BYTES];
    struct text names = text_over(buffer, sizeof(buffer));

    if (!*filter)
        return error_set(LCAL_ERROR_BOOTSTRAP, "no network interface is up and has an address");
    for (int index = 0; index < count; index++) {
        struct socket_address address = socket_tcp(&all[index].address.any, 0);

        if (is_usable(&all[index]))
            text_add(&names, "%s%s (%s)", names.length ? ", " : "", all[index].name,
                     socket_host(&address, host));
    }
    return error_set(
        LCAL_ERROR_PARA_CHECK_FAIL,
        "LCCL_SOCKET_IFNAME=%.200s matches none of the interfaces that are up and have "
        "an address: %s",
        filter, names.length ? buffer : "there are none");
}

int interface_rank_among(const struct interface *all, int count, const char *filter,
                         const struct socket_address *route, struct interface_list *list)
{
    filter = filter ? filter : "";
    list->count = 0;
    for (int index = 0; index < count; index++) {
        bool passes;

        TRY(apply_filter(filter, &all[index], &passes));
        if (passes && is_usable(&all[index]))
            insert(list, &all[index], route);
    }
    return list->count ? 0 : refuse(all, count, filter);
}

const struct interface *interface_pick(const struct interface_list *list,
                                       const struct socket_address *route,
                                       const struct locality *locality)
{
    const struct interface *best = &list->at[0];
    const struct interface *equals[MAX_NICS] = {best};
    struct nic nics[MAX_NICS];
    int count = 0;

    for (const struct interface *other = best; other < list->at + list->count; other++) {
        if (interface_penalty(other) != interface_penalty(best) ||
            (is_route(best, route) && other->subnet != best->subnet))
            continue;
        equals[count] = other;
        nics[count++] = (struct nic){other->name, .network = other->subnet};
    }
    return equals[nic_choose(nics, count, locality)];
}

/* ---- This host ---- */

static bool has_ip_address(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_netmask &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static void describe(const struct ifaddrs *entry, struct interface *interface)
{
    size_t bytes =
        entry->ifa_addr->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(union address);
    char path[sizeof("/sys/class/net//bridge") + IF_NAMESIZE];
    union address mask;
    int prefix_bits = 0;

    snprintf(interface->name, sizeof(interface->name), "%s", entry->ifa_name);
    memcpy(&interface->address, entry->ifa_addr, bytes);
    memcpy(&mask, entry->ifa_netmask, bytes);
    for (int byte = 0; byte < bits_of(&mask) / 8; byte++)
        prefix_bits += __builtin_popcount(bytes_of(&mask)[byte]);
    interface->subnet = subnet_of(&interface->address, prefix_bits);
    interface->flags = entry->ifa_flags;
    snprintf(path, sizeof(path), "/sys/class/net/%s/bridge", interface->name);
    interface->is_bridge = access(path, F_OK) == 0;
}

int interface_rank(const char *filter, const struct socket_address *route,
                   struct interface_list *list)
{
    struct ifaddrs *entries;
    size_t capacity = 1;
    int count = 0;

    if (getifaddrs(&entries) != 0)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot list the network interfaces");
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        capacity++;

    struct interface *all = calloc(capacity, sizeof(*all));
    for (const struct ifaddrs *entry = entries; entry && all; entry = entry->ifa_next)
        if (has_ip_address(entry))
            describe(entry, &all[count++]);
    freeifaddrs(entries);
    if (!all)
        return error_no_memory("the list of network interfaces");

    int code = interface_rank_among(all, count, filter, route, list);
    free(all);
    return code;
}

int interface_choose(const char *filter, const struct socket_address *route,
                     const struct locality *locality, struct interface *chosen)
{
    struct interface_list list;

    TRY(interface_rank(filter, route, &list));
    *chosen = *interface_pick(&list, route, locality);
    return 0;
}

uint32_t interface_speed(const struct interface *interface)
{
    char path[sizeof("/sys/class/net//speed") + IF_NAMESIZE];
    char line[16];
    long long mbits;

    snprintf(path, sizeof(path), "/sys/class/net/%s/speed", interface->name);
    FILE *file = fopen(path, "re");
    bool known = file && fgets(line, sizeof(line), file) &&
                 text_to_integer(text_trim(line), 1, INT32_MAX, &mbits);
    if (file)
        fclose(file);
    return known ? (uint32_t)mbits : 0;
}
