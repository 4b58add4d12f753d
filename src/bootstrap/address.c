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
#include "net/listen_address.h"

enum { ID_FORMAT = 1, ID_SECRET_BYTES = 32 };

struct id {
    char magic[4];
    uint32_t format;
    uint64_t machine;
    struct listen_address listen_address;
    uint8_t secret[ID_SECRET_BYTES];
    uint32_t checksum;
};

_Static_assert(sizeof(struct id) <= LCAL_UNIQUE_ID_BYTES, "the id fits");

static const char id_magic[4] = {'L', 'C', 'C', 'L'};

static const char advice_for_terminals[] =
    "to join from another terminal or session, give every rank the same LCCL_JOB_ID";
static const char advice_for_launches[] =
    "to join from another launch, give every rank the same LCCL_JOB_ID";

static int use_interface(const struct options *options, int port, struct bootstrap_address *address)
{
    struct interface interface;

    TRY(interface_choose(options->interfaces, NULL, NULL, &interface));
    address->tcp = socket_tcp(&interface.address.any, port);
    return 0;
}

int bootstrap_address_make(const struct options *options, struct bootstrap_address *address)
{
    *address = (struct bootstrap_address){.is_local = true, .secret.length = ID_SECRET_BYTES};
    TRY(random_fill(&address->local_name, sizeof(address->local_name)));
    TRY(random_fill(address->secret.bytes, ID_SECRET_BYTES));
    return options ? use_interface(options, 0, address) : 0;
}

/* ---- Unique ids ---- */

static uint32_t checksum_of(const struct id *id)
{
    uint64_t hash = 1;

    for (size_t i = 0; i < offsetof(struct id, checksum); i++)
        hash = hash_add(hash, ((const uint8_t *)id)[i]);
    return (uint32_t)hash;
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
    listen_address_write(&id.listen_address, address->local_name, &address->tcp);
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
    *address = (struct bootstrap_address){.local_name = id.listen_address.local_name,
                                          .tcp = listen_address_tcp(&id.listen_address),
                                          .is_local = id.machine == self.machine,
                                          .secret.length = ID_SECRET_BYTES};
    memcpy(address->secret.bytes, id.secret, sizeof(id.secret));
    return 0;
}

/* ---- Domains ---- */

static bool is_loopback(const struct socket_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool is_own_address(const struct socket_address *address)
{
    struct ifaddrs *all = NULL;
    bool own = false;

    getifaddrs(&all);
    for (const struct ifaddrs *one = all; one && !own; one = one->ifa_next) {
        if (!one->ifa_addr || one->ifa_addr->sa_family != address->any.sa_family)
            continue;
        struct socket_address candidate = socket_tcp(one->ifa_addr, socket_port(address));
        own = memcmp(&candidate, address, address->length) == 0;
    }
    if (all)
        freeifaddrs(all);
    return own;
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
    address->tcp = socket_tcp(found->ai_addr, port);
    freeaddrinfo(found);
    /* Debian maps a host's own name to 127.0.1.1, where no other host would find it. */
    gethostname(own_name, sizeof(own_name) - 1);
    if (is_loopback(&address->tcp) && strcasecmp(host, own_name) == 0 &&
        strcasecmp(host, "localhost") != 0)
        TRY(use_interface(options, port, address));
    address->is_local = !is_loopback(&address->tcp) && is_own_address(&address->tcp);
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
    address->local_name = hash_add_text(0, socket_describe(&address->tcp, text));
    return 0;
}

void bootstrap_address_warn_no_secret(const struct bootstrap_address *address)
{
    static atomic_bool warned;
    char text[SOCKET_TEXT_BYTES];

    if (!atomic_exchange(&warned, true))
        log_line(LOG_WARN,
                 "anyone who can reach %s can join this job; set LCCL_SECRET on every rank",
                 socket_describe(&address->tcp, text));
}

int bootstrap_address_from_text(const char *host_port, uint64_t instance,
                                const struct options *options, struct bootstrap_address *address)
{
    TRY(locate(host_port, 0, options, address));
    address->is_local = is_own_address(&address->tcp); /* loopback too, which spares it OpenSSL */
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
