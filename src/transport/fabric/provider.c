#include "transport/fabric/provider.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/arithmetic.h"
#include "transport/fabric/adapter.h"
#include "transport/fabric/locked_memory.h"

#define API_VERSION FI_VERSION(1, 11)
#define RXM_BUFFER_BYTES (16 * KIB)

enum { RXM_MIN_BUFFER_BYTES = 64, RXM_MAX_SEGMENTS = 8 };

enum { CHOICES_EACH = 2, FIRST_CHOICE = CHOICES_EACH };

struct provider {
    const char *name;     /* null for any other that FI_PROVIDER names */
    uint32_t api_version; /* if it needs a later one than API_VERSION */
    bool rdma;
    bool aborts_on_fork;   /* before Linux 5.13, unless told otherwise */
    bool takes_unexpected; /* a long tagged message may come before its receive */
    bool signals_for_good;
    bool needs_greeting;
};

/* Best first. Before version 1.18 of the API, efa does without the device's RDMA, or aborts. */
static const struct provider providers[] = {
    {"cxi", .rdma = true, .takes_unexpected = true},
    {"efa", FI_VERSION(1, 18), .rdma = true, .aborts_on_fork = true, .takes_unexpected = true},
    {"verbs;ofi_rxm", .rdma = true},
    {.name = NULL},
    {.name = "tcp"},
    {"net", .takes_unexpected = true, .signals_for_good = true, .needs_greeting = true},
    {.name = "tcp;ofi_rxm"},
};

static struct provider provider_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(providers); i++)
        if (providers[i].name && strcasecmp(providers[i].name, name) == 0)
            return providers[i];
    return (struct provider){0};
}

static const char *wanted(void)
{
    return getenv("FI_PROVIDER") ?: "";
}

/* Such as "tcp;ofi_rxm". */
static bool is_one_layered(const char *names)
{
    return strchr(names, ';') && !strpbrk(names, "^,");
}

/* ---- What libfabric offers ---- */

static struct fi_info *make_hints(const struct provider *provider)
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
    hints->fabric_attr->prov_name = provider->name ? strdup(provider->name) : NULL;
    return hints;
}

/* Whether it is one of the table's, or layered on one. */
static bool has_known_core(const char *name)
{
    size_t length = strcspn(name, ";,");

    for (int i = 0; i < COUNT_OF(providers); i++)
        if (providers[i].name && strcspn(providers[i].name, ";") == length &&
            strncasecmp(providers[i].name, name, length) == 0)
            return true;
    return false;
}

static bool wants_another(void)
{
    for (const char *item = wanted(); *item && *item != '^'; item += *item == ',') {
        if (!has_known_core(item) || (is_one_layered(wanted()) && !provider_named(item).name))
            return true;
        item += strcspn(item, ",");
    }
    return false;
}

/* libfabric hides the providers that FI_PROVIDER rules out. But asking for one also lists those
 * layered on it, and asking for a layered one also allows its core. */
static bool is_of(const struct provider *provider, const struct fi_info *entry)
{
    const char *name = entry->fabric_attr->prov_name;

    if (is_one_layered(wanted()))
        return strcasecmp(name, wanted()) == 0 && provider_named(name).name == provider->name;
    return provider->name ? strcasecmp(name, provider->name) == 0 : !has_known_core(name);
}

/* On the IP address of `source`; or if that is null, on the provider's own devices. */
static struct fi_info *list_entries(const struct provider *provider, const struct interface *source)
{
    uint32_t version = CLAMP(provider->api_version, API_VERSION, libfabric.version());
    struct fi_info *hints = make_hints(provider);
    struct fi_info *entries = NULL;
    char node[SOCKET_TEXT_BYTES];

    if (hints && source) {
        struct socket_address address = socket_tcp(&source->address.any, 0);

        hints->addr_format = address.any.sa_family == AF_INET6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
        socket_host(&address, node);
    }
    if (hints && libfabric.getinfo(version, source ? node : NULL, NULL, source ? FI_SOURCE : 0,
                                   hints, &entries) != 0)
        entries = NULL;
    libfabric.freeinfo(hints);
    for (struct fi_info **place = &entries, *entry; (entry = *place);) {
        if (is_of(provider, entry)) {
            place = &entry->next;
            continue;
        }
        *place = entry->next;
        entry->next = NULL;
        libfabric.freeinfo(entry);
    }
    return entries;
}

/* ---- What stands in the way ---- */

/* LCCL sets no variable, and the program may well fork. */
static int check_fork_safety(void)
{
    struct utsname system;

    if (getenv("FI_EFA_FORK_SAFE") || getenv("RDMAV_FORK_SAFE") || uname(&system) < 0 ||
        strverscmp(system.release, "5.13") >= 0)
        return 0;
    return error_set(LCAL_ERROR_NOT_SUPPORTED,
                     "before Linux 5.13 it ends a process that forks; set FI_EFA_FORK_SAFE=1");
}

/* These would fail a job long after init. A user who names the one provider takes the risk. */
static int check_risks(const struct provider *provider, int ranks)
{
    if (!provider->rdma || (*wanted() && !strpbrk(wanted(), "^,")))
        return 0;
    if (provider->aborts_on_fork)
        TRY(check_fork_safety());
    return locked_memory_check(locked_memory_needed(ranks));
}

static void note_passed_over(struct provider_search *search)
{
    if (!*search->passed_over)
        snprintf(search->passed_over, sizeof(search->passed_over), "%s", error_text());
}

static void note_unoffered_hardware(struct provider_search *search)
{
    glob_t devices;

    if (*wanted() || glob("/sys/class/infiniband/*", 0, NULL, &devices) != 0)
        return;
    error_format("libfabric has no provider for the RDMA device %.32s; check that it is active, "
                 "that its interface has an IP address, and that /dev/infiniband is accessible",
                 strrchr(devices.gl_pathv[0], '/') + 1);
    note_passed_over(search);
    globfree(&devices);
}

/* ---- The search ---- */

int provider_next_choice(int number, bool is_spread)
{
    return is_spread ? number + 1 : (number / CHOICES_EACH + 1) * CHOICES_EACH;
}

bool provider_choice_shares_nic(int number)
{
    return number % CHOICES_EACH;
}

void provider_reject(struct provider_search *search, int code)
{
    struct provider_choice *choice = &search->choice;

    if (choice->is_native)
        note_passed_over(search);
    if (!search->first_failure.code) {
        search->first_failure.code = code;
        snprintf(search->first_failure.text, sizeof(search->first_failure.text), "%s",
                 error_text());
    }
    choice->number = provider_next_choice(choice->number, choice->is_spread);
}

/* `info` stays null if libfabric does not offer the provider here. */
static int find_entry(const struct provider *provider, const struct fabric_site *site, int ranks,
                      struct provider_choice *choice, struct fi_info **info)
{
    struct fi_info *entries = provider->rdma ? NULL : list_entries(provider, site->interface);
    const struct fi_info *entry = entries;
    int code = 0;

    if (entries) {
        choice->link_mbits = interface_speed(site->interface);
    } else if (provider->rdma || !provider->name) {
        entries = list_entries(provider, NULL);
        choice->is_native = true;
        code = entries
                   ? adapter_choose(entries, site, choice, &entry) ?: check_risks(provider, ranks)
                   : 0;
    }
    if (code)
        error_format("libfabric's %s provider is of no use: %s", entries->fabric_attr->prov_name,
                     error_text());
    else if (entry && !(*info = libfabric.dupinfo(entry)))
        code = error_no_memory("the fabric endpoint");
    libfabric.freeinfo(entries);
    return code;
}

int provider_find(struct provider_search *search, const struct fabric_site *site, int ranks,
                  struct fi_info **info)
{
    struct provider_choice *choice = &search->choice;

    *info = NULL;
    TRY(libfabric_load());
    choice->number = MAX(choice->number, FIRST_CHOICE);
    while (choice->number < FIRST_CHOICE + CHOICES_EACH * COUNT_OF(providers)) {
        const struct provider *provider =
            &providers[(choice->number - FIRST_CHOICE) / CHOICES_EACH];
        bool is_sought = provider->name || wants_another();

        *choice = (struct provider_choice){choice->number};
        int code = is_sought ? find_entry(provider, site, ranks, choice, info) : 0;
        if (*info && !choice->is_native && !search->has_had_native)
            note_unoffered_hardware(search);
        search->has_had_native |= *info && choice->is_native;
        if (*info)
            return 0;
        if (code)
            provider_reject(search, code);
        else
            choice->number = provider_next_choice(choice->number, false);
    }
    if (search->first_failure.code)
        return error_set(search->first_failure.code, "%s", search->first_failure.text);
    return error_set(LCAL_ERROR_TRANSPORT,
                     "no libfabric provider offers tagged messages and RMA on %s with "
                     "FI_PROVIDER='%.64s'; see fi_info -l, and LCCL_SOCKET_IFNAME",
                     site->interface->name, wanted());
}

/* ---- Limits ---- */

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
                                     .listens_on_tcp =
                                         provider_named(name).name && !provider_named(name).rdma,
                                     .pins = provider_named(name).rdma,
                                     .registers = info->domain_attr->mr_mode & FI_MR_LOCAL};

    if (strstr(name, "ofi_rxm")) {
        limits.eager_bytes = rxm_buffer_bytes();
        limits.segmented_bytes = RXM_MAX_SEGMENTS * limits.eager_bytes;
    }
    if (strstr(name, "ofi_rxd")) {
        limits.max_bytes = limits.eager_bytes = info->tx_attr->inject_size;
        limits.segmented_bytes = SIZE_MAX;
    }
    limits.unexpected_bytes =
        provider_named(name).takes_unexpected ? SIZE_MAX : limits.segmented_bytes;
    return limits;
}
