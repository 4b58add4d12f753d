/* Providers that need hardware, played by tcp;ofi_rxm under their names and with the habits that
 * are known of them. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "pair.h"
#include "support/strict_provider.h"
#include "transport/fabric/endpoint_state.h"

#define PLAYER "tcp;ofi_rxm"

static struct libfabric real;
static const char *role;
static uint32_t asked_version;

static void rename_provider(struct fi_info *info, const char *name)
{
    free(info->fabric_attr->prov_name);
    info->fabric_attr->prov_name = strdup(name);
}

/* Like every provider with addresses of its own, it has nothing for a socket address. */
static int play_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **entries)
{
    const char *name = hints->fabric_attr->prov_name;

    (void)service;
    (void)flags;
    if (node || hints->addr_format != FI_FORMAT_UNSPEC || (name && strcmp(name, role) != 0))
        return -FI_ENODATA;
    asked_version = version;

    struct fi_info *players = real.dupinfo(hints);
    rename_provider(players, PLAYER);
    int result = real.getinfo(FI_VERSION(1, 11), "127.0.0.1", NULL, FI_SOURCE, players, entries);
    real.freeinfo(players);
    for (struct fi_info *entry = result ? NULL : *entries; entry; entry = entry->next)
        rename_provider(entry, role);
    return result;
}

static uint32_t play_version(void)
{
    return FI_VERSION(2, 1);
}

/* libfabric itself must not learn of the role, so it starts before FI_PROVIDER is set. */
static void play(const char *name)
{
    unsetenv("FI_PROVIDER");
    assert_ok(libfabric_load());
    real = libfabric;
    role = name;
    libfabric.getinfo = play_getinfo;
    libfabric.version = play_version;
    setenv("FI_PROVIDER", name, true);
}

static struct provider_search find(void)
{
    struct provider_search search = {0};
    struct interface loopback;
    struct fi_info *info;

    assert_ok(interface_choose(LOOPBACK_FILTER, NULL, NULL, &loopback));
    assert_ok(provider_find(&search, &(struct fabric_site){&loopback}, 2, &info));
    cr_expect_str_eq(info->fabric_attr->prov_name, role);
    libfabric.freeinfo(info);
    return search;
}

TestSuite(providers, .timeout = 60);

Test(providers, one_that_rejects_socket_addresses_is_found_without)
{
    play("opx");
    cr_expect(find().choice.is_native);
}

Test(providers, efa_is_asked_for_version_1_18_of_the_api)
{
    play("efa");
    find();
    cr_expect_eq(asked_version, FI_VERSION(1, 18));
}

/* ---- Calls of a real endpoint that misbehave ---- */

static struct endpoint *endpoints[2];
static int finished;

static void count(struct transfer *transfer)
{
    (void)transfer;
    finished++;
}

static void open_endpoints(void)
{
    struct interface loopback;

    setenv("FI_PROVIDER", PLAYER, true);
    provider_demands_registration = true;
    assert_ok(interface_choose(LOOPBACK_FILTER, NULL, NULL, &loopback));
    for (int rank = 0; rank < 2; rank++)
        assert_ok(endpoint_open(&(struct provider_search){0}, &(struct fabric_site){&loopback},
                                &(struct endpoint_job){rank, 2}, &endpoints[rank]));
    endpoint_learn_address(endpoints[0], 1, endpoint_own_address(endpoints[1]));
}

static void close_endpoints(void)
{
    endpoint_close(endpoints[0]);
    endpoint_close(endpoints[1]);
}

TestSuite(registration, .init = open_endpoints, .fini = close_endpoints, .timeout = 60);

static char buffers[2][40 * KIB];
static struct fi_ops_mr real_calls;

static int refuse_buffers(struct fid *domain, const void *start, size_t bytes, uint64_t rights,
                          uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                          void *context)
{
    if ((uintptr_t)start - (uintptr_t)buffers < sizeof(buffers))
        return -FI_EFAULT;
    return real_calls.reg(domain, start, bytes, rights, offset, key, flags, region, context);
}

Test(registration, memory_that_is_refused_is_still_sent_and_received)
{
    static struct fi_ops_mr calls;
    struct transfer *transfers[2];

    calls = real_calls = *endpoints[0]->domain->mr;
    calls.reg = refuse_buffers;
    payload_write(buffers[0], 1, sizeof(buffers[0]));
    for (int rank = 0; rank < 2; rank++) {
        endpoints[rank]->domain->mr = &calls;
        transfers[rank] = endpoint_take(endpoints[rank], buffers, 0);
        transfers[rank]->done = count;
        transfers[rank]->data = buffers[rank];
        transfers[rank]->bytes = sizeof(buffers[rank]);
        transfers[rank]->tag = 1;
    }
    endpoint_receive(endpoints[1], transfers[1]);
    endpoint_send(endpoints[0], 1, transfers[0]);
    for (int turn = 0; finished < 2; turn++) {
        endpoint_progress(endpoints[turn % 2]);
        assert_ok(endpoint_failure(endpoints[turn % 2]));
    }
    payload_check(buffers[1], 1, sizeof(buffers[1]));
    cr_expect_not(
        endpoint_expose(endpoints[0], buffers, sizeof(buffers), 1, &(struct remote_memory){0}));
    assert_ok(endpoint_failure(endpoints[0]));
}

static struct fi_ops real_endpoint_calls;

/* cxi refuses while a region is bound to it. */
static int close_if_unbound(struct fid *endpoint)
{
    finished++;
    cr_expect_null(endpoints[0]->exposed);
    return real_endpoint_calls.close(endpoint);
}

Test(registration, regions_that_are_bound_to_an_endpoint_close_before_it)
{
    static struct fi_ops calls;

    cr_assert(
        endpoint_expose(endpoints[0], buffers, sizeof(buffers), 1, &(struct remote_memory){0}));
    endpoints[0]->info->domain_attr->mr_mode |= FI_MR_ENDPOINT;
    calls = real_endpoint_calls = *endpoints[0]->ep->fid.ops;
    calls.close = close_if_unbound;
    endpoints[0]->ep->fid.ops = &calls;
    endpoint_shut(endpoints[0]);
    cr_expect_eq(finished, 1);
}
