#include "bootstrap/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "control/member.h"
#include "topology/interface.h"

enum { ID_FORMAT = 2, ID_SECRET_BYTES = 32, ID_HOST_BYTES = 64 };

struct id {
    char magic[4];
    uint32_t format;
    uint64_t machine;
    uint64_t local_name;
    uint16_t port;
    uint8_t count;
    uint8_t is_ipv6;              /* a bit for each */
    uint8_t hosts[ID_HOST_BYTES]; /* one after another, of 4 or 16 bytes */
    uint8_t secret[ID_SECRET_BYTES];
    uint32_t checksum;
};

_Static_assert(MAX_TCP_LISTENERS <= 8, "each has a bit");
_Static_assert(sizeof(struct id) <= LCAL_UNIQUE_ID_BYTES, "the id fits");

static const char id_magic[4] = {'L', 'C', 'C', 'L'};

static const char advice_for_terminals[] =
    "to join from another terminal or session, give every rank the same LCCL_JOB_ID";
static const char advice_for_launches[] =
    "to join from another launch, give every rank the same LCCL_JOB_ID";

/* ---- What a server offers ---- */

static size_t host_bytes(int family)
{
    return family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

/* Whether one of the first `count` is of the family. */
static bool has_family(const struct interface *interfaces, int count, int family)
{
    for (int i = 0; i < count; i++)
        if (interfaces[i].address.any.sa_family == family &&
            !socket_is_loopback(&interfaces[i].address.any))
            return true;
    return false;
}

/* The best that fit into an id, with room kept for the best of each family. */
static void offer(const struct interface_list *list, int port, struct bootstrap_address *address)
{
    size_t used = 0;

    address->tcp_count = 0;
    for (int i = 0; i < list->count; i++) {
        const struct sockaddr *host = &list->at[i].address.any;
        int other = host->sa_family == AF_INET ? AF_INET6 : AF_INET;
        bool keeps_room =
            !has_family(list->at, i, other) && has_family(list->at, list->count, other);

        if ((i && socket_is_loopback(host)) ||
            address->tcp_count + keeps_room >= MAX_TCP_LISTENERS ||
            used + host_bytes(host->sa_family) + keeps_room * host_bytes(other) > ID_HOST_BYTES)
            continue;
        address->tcp[address->tcp_count++] = socket_tcp(host, port);
        used += host_bytes(host->sa_family);
    }
}

/* The ranks have all reached the launcher's master, so the route to it is likely to reach them. */
static struct socket_address route_to_master(void)
{
    const char *master = getenv("MASTER_ADDR");
    struct socket_address route = {0};
    struct addrinfo *found;

    if (master && *master &&
        getaddrinfo(master, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0) {
        struct socket_address target = socket_tcp(found->ai_addr, 0);

        route = socket_route_source(&target);
        freeaddrinfo(found);
    }
    return route;
}

static int offer_interfaces(const struct options *options, int port,
                            struct bootstrap_address *address)
{
    struct interface_list list;

    TRY(interface_rank(options->interfaces, NULL, &list));
    offer(&list, port, address);

    struct socket_address route =
        address->tcp_count > 1 ? route_to_master() : (struct socket_address){0};
    if (route.length) {
        TRY(interface_rank(options->interfaces, &route, &list));
        offer(&list, port, address);
    }
    return 0;
}

int bootstrap_address_make(const struct options *options, struct bootstrap_address *address)
{
    *address = (struct bootstrap_address){.is_local = true, .secret.length = ID_SECRET_BYTES};
    TRY(random_fill(&address->local_name, sizeof(address->local_name)));
    TRY(random_fill(address->secret.bytes, ID_SECRET_BYTES));
    return options ? offer_interfaces(options, 0, address) : 0;
}

/* ---- Unique ids ---- */

static uint32_t checksum_of(const struct id *id)
{
    uint64_t hash = 1;

    for (size_t i = 0; i < offsetof(struct id, checksum); i++)
        hash = hash_add(hash, ((const uint8_t *)id)[i]);
    return (uint32_t)hash;
}

static void *host_of(struct socket_address *address)
{
    return address->any.sa_family == AF_INET6 ? (void *)&address->v6.sin6_addr
                                              : (void *)&address->v4.sin_addr;
}

static void pack_hosts(const struct bootstrap_address *address, struct id *id)
{
    for (size_t used = 0; id->count < address->tcp_count; id->count++) {
        struct socket_address tcp = address->tcp[id->count];

        id->port = socket_port(&tcp);
        id->is_ipv6 |= (tcp.any.sa_family == AF_INET6) << id->count;
        memcpy(id->hosts + used, host_of(&tcp), host_bytes(tcp.any.sa_family));
        used += host_bytes(tcp.any.sa_family);
    }
}

static void unpack_hosts(const struct id *id, struct bootstrap_address *address)
{
    size_t used = 0;

    for (int i = 0; i < MIN(id->count, MAX_TCP_LISTENERS); i++) {
        int family = id->is_ipv6 >> i & 1 ? AF_INET6 : AF_INET;
        struct socket_address tcp = {.v6.sin6_family = family};

        if (used + host_bytes(family) > ID_HOST_BYTES)
            return;
        memcpy(host_of(&tcp), id->hosts + used, host_bytes(family));
        used += host_bytes(family);
        address->tcp[address->tcp_count++] = socket_tcp(&tcp.any, id->port);
    }
}

int bootstrap_address_to_id(const struct bootstrap_address *address, LcalUniqueId *result)
{
    struct member self;
    struct id id;

    TRY(member_identify("", &self));
    memset(&id, 0, sizeof(id));
    memcpy(id.magic, id_magic, sizeof(id_magic));
    id.format = ID_FORMAT;
    id.machine = self.machine;
    id.local_name = address->local_name;
    pack_hosts(address, &id);
    memcpy(id.secret, address->secret.bytes, sizeof(id.secret));
    id.checksum = checksum_of(&id);
    memset(result, 0, sizeof(*result));
    memcpy(result, &id, sizeof(id));
    return 0;
}

int bootstrap_address_from_id(const LcalUniqueId *given, struct bootstrap_address *address)
{
    struct member self;
    struct id id;

    memcpy(&id, given, sizeof(id));
    if (memcmp(id.magic, id_magic, sizeof(id_magic)) != 0)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the unique id is empty or not LCCL's; check that LcalGetUniqueId "
                         "succeeded, and that its result reached this rank");
    if (id.format != ID_FORMAT)
        return error_set(
            LCAL_ERROR_MISMATCH,
            "the unique id has format %u, not %d; use one version of LCCL on all ranks", id.format,
            ID_FORMAT);
    if (id.checksum != checksum_of(&id))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "the unique id is damaged; pass on all its %d bytes, as bytes",
                         LCAL_UNIQUE_ID_BYTES);
    TRY(member_identify("", &self));
    *address = (struct bootstrap_address){.local_name = id.local_name,
                                          .is_local = id.machine == self.machine,
                                          .secret.length = ID_SECRET_BYTES};
    unpack_hosts(&id, address);
    memcpy(address->secret.bytes, id.secret, sizeof(id.secret));
    return 0;
}

/* ---- Domains ---- */

static bool is_own_address(const struct socket_address *address)
{
    struct ifaddrs *all = NULL;
    bool own = false;

    getifaddrs(&all);
    for (const struct ifaddrs *one = all; one && !own; one = one->ifa_next)
        own = one->ifa_addr && socket_is_same_host(one->ifa_addr, &address->any);
    if (all)
        freeifaddrs(all);
    return own;
}

static void add_resolved(const struct sockaddr *host, int port, struct bootstrap_address *address)
{
    for (int i = 0; i < address->tcp_count; i++)
        if (socket_is_same_host(&address->tcp[i].any, host))
            return;
    if (address->tcp_count < MAX_TCP_LISTENERS)
        address->tcp[address->tcp_count++] = socket_tcp(host, port);
}

static int resolve(const char *host, int port, const struct options *options,
                   struct bootstrap_address *address)
{
    struct addrinfo *found;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    char own_name[HOST_NAME_MAX + 1] = "";

    if (failure)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "cannot resolve '%.100s': %s", host,
                         gai_strerror(failure));
    for (const struct addrinfo *one = found; one; one = one->ai_next)
        add_resolved(one->ai_addr, port, address);
    freeaddrinfo(found);
    /* Debian maps a host's own name to 127.0.1.1, where no other host would find it. */
    gethostname(own_name, sizeof(own_name) - 1);
    if (socket_is_loopback(&address->tcp->any) && strcasecmp(host, own_name) == 0 &&
        strcasecmp(host, "localhost") != 0)
        TRY(offer_interfaces(options, port, address));
    address->is_local = !socket_is_loopback(&address->tcp->any) && is_own_address(address->tcp);
    return 0;
}

static int locate(const char *host_port, int domain, const struct options *options,
                  struct bootstrap_address *address)
{
    char copy[OPTION_TEXT_BYTES];
    char text[SOCKET_TEXT_BYTES];
    char *host = copy;
    long long port;

    snprintf(copy, sizeof(copy), "%s", host_port);
    char *colon = strrchr(copy, ':');
    if (!colon || colon == copy || !text_to_integer(colon + 1, 1, UINT16_MAX, &port))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "'%.100s' is not host:port or [IPv6]:port",
                         host_port);
    if (port + domain > UINT16_MAX)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "port %lld plus domain %d is over 65535; choose a lower port", port,
                         domain);
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') {
        host++;
        colon[-1] = '\0';
    }
    *address = (struct bootstrap_address){STARTED_BY_RANK_0};
    TRY(resolve(host, (int)port + domain, options, address));
    address->local_name = hash_add_text(0, socket_describe(address->tcp, text));
    return 0;
}

void bootstrap_address_warn_no_secret(const struct bootstrap_address *address)
{
    static atomic_bool warned;
    char text[SOCKET_TEXT_BYTES];

    if (!atomic_exchange(&warned, true))
        log_line(LOG_WARN,
                 "anyone who can reach %s can join this job; set LCCL_SECRET on every rank",
                 socket_describe(address->tcp, text));
}

int bootstrap_address_from_text(const char *host_port, uint64_t instance,
                                const struct options *options, struct bootstrap_address *address)
{
    TRY(locate(host_port, 0, options, address));
    address->is_local = is_own_address(address->tcp); /* loopback too, which spares it OpenSSL */
    address->is_shared = instance != 0;
    address->secret.length =
        snprintf((char *)address->secret.bytes, sizeof(address->secret.bytes),
                 "#%" PRIu64 "\n%s\n%s", instance, options->job_id, options->secret);
    return 0;
}

static int across_hosts(int domain, const struct options *options,
                        struct bootstrap_address *address)
{
    int code = locate(options->comm_id, domain, options, address);

    if (code)
        return error_set(code, "in LCAL_COMM_ID, %s", error_text());
    address->secret.length = snprintf((char *)address->secret.bytes, sizeof(address->secret.bytes),
                                      "%d\n%s\n%s", domain, options->job_id, options->secret);
    if (!*options->secret)
        bootstrap_address_warn_no_secret(address);
    return 0;
}

static struct bootstrap_address on_this_host(uint64_t name)
{
    return (struct bootstrap_address){STARTED_BY_FIRST, name, .is_local = true};
}

int bootstrap_address_of_domain(int domain, const struct options *options,
                                struct bootstrap_address *address)
{
    uint64_t name = hash_add_text(hash_add(hash_add(1, geteuid()), domain), options->job_id);

    if (*options->comm_id)
        return across_hosts(domain, options, address);
    *address = on_this_host(*options->job_id ? name : hash_add(name, launcher_host_id()));
    if (*options->job_id)
        return 0;
    address->advises_early = !launcher_started_ranks();
    address->advice = address->advises_early ? advice_for_terminals : advice_for_launches;
    return 0;
}

int bootstrap_address_reserve_for_launch(struct bootstrap_address *address,
                                         const struct options *options, int rank, int size)
{
    struct member self;

    if (address->starter != STARTED_BY_RANK_0 || *options->job_id)
        return 0;
    TRY(member_identify(options->host_id, &self));
    launcher_describe(self.host, rank, size, &address->launch);
    address->advice = launcher_started_ranks() ? advice_for_launches : NULL;
    return 0;
}

int bootstrap_address_of_threads(const char *uid, struct bootstrap_address *address)
{
    /* Containers that share a network may have equal process ids. */
    static _Atomic uint64_t salt;
    uint64_t unset = 0;
    uint64_t fresh;

    TRY(random_fill(&fresh, sizeof(fresh)));
    atomic_compare_exchange_strong(&salt, &unset, fresh | 1);
    *address = on_this_host(hash_add_text(hash_add(salt, getpid()), uid));
    return 0;
}
