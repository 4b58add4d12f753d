#include "topology/interface.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

/* What counts against a candidate. Each outweighs all those before it together. */
enum { PENALTY_IPV6 = 1, PENALTY_BRIDGE = 2, PENALTY_NO_CARRIER = 4, PENALTY_LOOPBACK = 8 };
enum { PENALTY_UNUSABLE = INT_MAX };

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* A filter is [^][=]NAME,NAME... */
static bool passes(const char *filter, const char *name)
{
    bool excluding = *filter == '^';
    bool exact = filter[excluding] == '=';

    if (!*filter)
        return true;
    for (const char *item = filter + excluding + exact; *item;) {
        size_t length = strcspn(item, ", ");

        if (length && strncmp(name, item, length) == 0 && (!exact || !name[length]))
            return !excluding;
        item += length ? length : 1;
    }
    return excluding;
}

/* A link-local IPv6 address means nothing without a scope, which differs from host to host. */
static bool is_usable(const struct interface_candidate *candidate)
{
    const union address *address = &candidate->interface.address;

    return (candidate->flags & IFF_UP) &&
           !(address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr));
}

static int penalty_of(const struct interface_candidate *candidate, const char *filter)
{
    const char *name = candidate->interface.name;
    int penalty = 0;

    if (!is_usable(candidate) || !passes(filter, name))
        return PENALTY_UNUSABLE;
    if (candidate->interface.address.any.sa_family == AF_INET6)
        penalty += PENALTY_IPV6;
    if (candidate->is_bridge || starts_with(name, "docker") || starts_with(name, "virbr"))
        penalty += PENALTY_BRIDGE;
    /* Not refused: the kernel reports the carrier of a new link up to a second late. */
    if (!(candidate->flags & IFF_RUNNING))
        penalty += PENALTY_NO_CARRIER;
    if (candidate->flags & IFF_LOOPBACK)
        penalty += PENALTY_LOOPBACK;
    return penalty;
}

static int refuse(const struct interface_candidate *candidates, int count, const char *filter)
{
    char buffer[ERROR_TEXT_BYTES];
    struct text names = text_over(buffer, sizeof(buffer));

    for (int index = 0; index < count; index++) {
        const char *name = candidates[index].interface.name;
        bool is_new = is_usable(&candidates[index]);

        for (int earlier = 0; is_new && earlier < index; earlier++)
            is_new = !is_usable(&candidates[earlier]) ||
                     strcmp(candidates[earlier].interface.name, name) != 0;
        if (is_new)
            text_add(&names, "%s%s", names.length ? ", " : "", name);
    }
    if (!*filter)
        return error_set(LCAL_ERROR_BOOTSTRAP, "no network interface is up and has an address");
    return error_set(
        LCAL_ERROR_PARA_CHECK_FAIL,
        "LCCL_SOCKET_IFNAME=%.200s matches none of the interfaces that are up and have "
        "an address: %s",
        filter, names.length ? buffer : "there are none");
}

/* Distances may be slow to find, so two addresses of one interface do not ask for them. */
static bool is_nearer(struct topology *topology, const struct place *place, const char *name,
                      const char *rival)
{
    return topology && strcmp(name, rival) != 0 &&
           topology_nic_distance(topology, place, name) <
               topology_nic_distance(topology, place, rival);
}

int interface_choose_among(const struct interface_candidate *candidates, int count,
                           const char *filter, struct topology *topology, const struct place *place,
                           struct interface *chosen)
{
    const struct interface *best = NULL;
    int least = PENALTY_UNUSABLE;

    filter = filter ? filter : "";
    for (int index = 0; index < count; index++) {
        int penalty = penalty_of(&candidates[index], filter);

        if (penalty < least) {
            least = penalty;
            best = &candidates[index].interface;
        }
    }
    if (!best)
        return refuse(candidates, count, filter);
    for (int index = 0; index < count; index++) {
        const struct interface *other = &candidates[index].interface;

        if (penalty_of(&candidates[index], filter) == least &&
            is_nearer(topology, place, other->name, best->name))
            best = other;
    }
    *chosen = *best;
    return LCAL_SUCCESS;
}

static bool has_ip_address(const struct ifaddrs *entry)
{
    return entry->ifa_addr &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static void describe(const struct ifaddrs *entry, struct interface_candidate *candidate)
{
    struct interface *interface = &candidate->interface;
    char path[sizeof("/sys/class/net//bridge") + IF_NAMESIZE];

    snprintf(interface->name, sizeof(interface->name), "%s", entry->ifa_name);
    memcpy(&interface->address, entry->ifa_addr,
           entry->ifa_addr->sa_family == AF_INET ? sizeof(interface->address.v4)
                                                 : sizeof(interface->address.v6));
    candidate->flags = entry->ifa_flags;
    snprintf(path, sizeof(path), "/sys/class/net/%s/bridge", interface->name);
    candidate->is_bridge = access(path, F_OK) == 0;
}

int interface_choose(const char *filter, struct topology *topology, const struct place *place,
                     struct interface *chosen)
{
    struct ifaddrs *entries;
    struct interface_candidate *candidates;
    size_t capacity = 1;
    int count = 0;
    int code;

    if (getifaddrs(&entries) != 0)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot list the network interfaces");
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        capacity++;
    candidates = calloc(capacity, sizeof(*candidates));
    for (const struct ifaddrs *entry = entries; entry && candidates; entry = entry->ifa_next)
        if (has_ip_address(entry))
            describe(entry, &candidates[count++]);
    freeifaddrs(entries);
    if (!candidates)
        return error_no_memory("the list of network interfaces");
    code = interface_choose_among(candidates, count, filter, topology, place, chosen);
    free(candidates);
    return code;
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
