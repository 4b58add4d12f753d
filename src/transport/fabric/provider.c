#include "transport/fabric/provider.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/socket.h"

#define API_VERSION FI_VERSION(1, 11)
#define RXM_BUFFER_BYTES (16 * KIB)

enum { RXM_MIN_BUFFER_BYTES = 64, RXM_MAX_SEGMENTS = 8 };

struct provider {
    const char *name;
    bool rdma;
    bool takes_unexpected; /* a long tagged message may come before its receive */
    bool signals_for_good;
    bool needs_greeting;
};

/* Best first. */
static const struct provider providers[] = {
    {"cxi", .rdma = true, .takes_unexpected = true},
    {"efa", .rdma = true, .takes_unexpected = true},
    {"verbs;ofi_rxm", .rdma = true},
    {.name = "tcp"},
    {"net", .takes_unexpected = true, .signals_for_good = true, .needs_greeting = true},
    {.name = "tcp;ofi_rxm"},
};

static struct fi_info *make_hints(const struct provider *provider, const struct interface *source)
{
    struct fi_info *hints = libfabric.dupinfo(NULL);

    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = FI_ORDER_SAS;
    hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->av_type = FI_AV_TABLE;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = strdup(provider->name);
    if (!provider->rdma)
        hints->addr_format =
            source->address.any.sa_family == AF_INET6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
    return hints;
}

static struct fi_info *list_entries(const struct provider *provider, const struct interface *source)
{
    struct fi_info *hints = make_hints(provider, source);
    struct fi_info *entries = NULL;
    struct socket_address address = socket_tcp(&source->address.any, 0);
    char node[SOCKET_TEXT_BYTES];

    if (hints && libfabric.getinfo(API_VERSION, provider->rdma ? NULL : socket_host(&address, node),
                                   NULL, provider->rdma ? 0 : FI_SOURCE, hints, &entries) != 0)
        entries = NULL;
    libfabric.freeinfo(hints);
    return entries;
}

/* Asking for a provider also lists those layered on it, hence the exact match. */
static struct fi_info *nearest_entry(const struct provider *provider,
                                     const struct fabric_site *site)
{
    struct fi_info *entries = list_entries(provider, site->interface);
    struct fi_info *best = NULL;
    int best_distance = INT_MAX;

    for (struct fi_info *entry = entries; entry; entry = entry->next) {
        if (strcasecmp(entry->fabric_attr->prov_name, provider->name) != 0)
            continue;
        bool placed = provider->rdma && site->topology && entry->nic && entry->nic->device_attr;
        int distance = placed ? topology_nic_distance(site->topology, site->place,
                                                      entry->nic->device_attr->name)
                              : INT_MAX;
        if (!best || distance < best_distance) {
            best = entry;
            best_distance = distance;
        }
    }
    best = best ? libfabric.dupinfo(best) : NULL;
    libfabric.freeinfo(entries);
    return best;
}

static struct provider provider_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(providers); i++)
        if (strcasecmp(providers[i].name, name) == 0)
            return providers[i];
    return (struct provider){.name = name};
}

int provider_choose(const struct fabric_site *site, struct fi_info **info)
{
    *info = NULL;
    TRY(libfabric_load());
    const char *wanted = getenv("FI_PROVIDER");
    if (wanted && *wanted) {
        struct provider provider = provider_named(wanted);
        *info = nearest_entry(&provider, site);
    }
    /* libfabric itself hides the providers that FI_PROVIDER rules out. */
    for (int i = 0; i < COUNT_OF(providers) && !*info; i++)
        *info = nearest_entry(&providers[i], site);
    if (!*info)
        return error_set(LCAL_ERROR_TRANSPORT,
                         "no libfabric provider offers tagged messages and RMA on %s with "
                         "FI_PROVIDER='%.64s'; see fi_info -l, and LCCL_SOCKET_IFNAME",
                         site->interface->name, wanted ? wanted : "");
    return 0;
}

/* rxm has no call that tells its buffer size, but connects only ranks that agree on it. */
static size_t rxm_buffer_bytes(void)
{
    const char *setting = getenv("FI_OFI_RXM_BUFFER_SIZE");

    return setting ? MAX(strtoul(setting, NULL, 0), RXM_MIN_BUFFER_BYTES) : RXM_BUFFER_BYTES;
}

struct provider_limits provider_limits(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    struct provider_limits limits = {.max_bytes = info->ep_attr->max_msg_size,
                                     .eager_bytes = SIZE_MAX,
                                     .signals_for_good = provider_named(name).signals_for_good,
                                     .needs_greeting = provider_named(name).needs_greeting,
                                     .registers = info->domain_attr->mr_mode & FI_MR_LOCAL};

    if (strstr(name, "ofi_rxm")) {
        limits.eager_bytes = rxm_buffer_bytes();
        limits.segmented_bytes = RXM_MAX_SEGMENTS * limits.eager_bytes;
    }
    limits.unexpected_bytes =
        provider_named(name).takes_unexpected ? SIZE_MAX : limits.segmented_bytes;
    return limits;
}
