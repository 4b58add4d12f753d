#include "transport/fabric/provider.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/socket.h"

#define API_VERSION FI_VERSION(1, 11)

struct provider {
    const char *name;
    bool rdma;
};

/* Best first. */
static const struct provider providers[] = {
    {"cxi", true},  {"efa", true},  {"verbs;ofi_rxm", true},
    {"tcp", false}, {"net", false}, {"tcp;ofi_rxm", false},
};

struct libfabric libfabric;
static char load_failure[ERROR_TEXT_BYTES / 2];

static void bind_functions(void *library)
{
    *(void **)&libfabric.getinfo = dlsym(library, "fi_getinfo");
    *(void **)&libfabric.dupinfo = dlsym(library, "fi_dupinfo");
    *(void **)&libfabric.freeinfo = dlsym(library, "fi_freeinfo");
    *(void **)&libfabric.fabric = dlsym(library, "fi_fabric");
    *(void **)&libfabric.strerror = dlsym(library, "fi_strerror");
}

/* Loading can take 0.3 s, so only jobs that need the fabric pay for it. Some builds pull in
 * libraries that install signal handlers, which is undone here; and none is safe to unload. */
static void load(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    struct sigaction handlers[COUNT_OF(signals)];

    /* Version 2 can crash when a connection closes amid a message, as on an abort or a peer's
     * death: rxm if the message comes in segments, and tcp if it has put the message aside as
     * unmatched. We need neither, and only the environment can turn them off. */
    setenv("FI_OFI_RXM_SAR_LIMIT", "0", false);
    setenv("FI_TCP_MAX_SAVED", "0", false);
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &handlers[i]);
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    if (library)
        bind_functions(library);
    else
        strncpy(load_failure, dlerror(), sizeof(load_failure) - 1);
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &handlers[i], NULL);
}

static struct fi_info *make_hints(const struct provider *provider, const struct interface *source)
{
    struct fi_info *hints = libfabric.dupinfo(NULL);

    if (!hints)
        return NULL;
    hints->caps = FI_TAGGED | FI_RMA;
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
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;

    *info = NULL;
    pthread_once(&loaded, load);
    if (!libfabric.getinfo)
        return error_set(LCAL_ERROR_TRANSPORT, "the job needs libfabric; install it (%s)",
                         load_failure);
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
