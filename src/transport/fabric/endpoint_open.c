/* An endpoint is opened on the best provider that lets it, since one that libfabric lists may still
 * fail at any step. */
#include <errno.h>
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/log.h"
#include "base/ports.h"
#include "transport/fabric/adapter.h"
#include "transport/fabric/endpoint_state.h"

enum { MIN_TAG_BITS = 30, DRAINING_TURNS = 256 };

static int check_limits(const struct endpoint *endpoint)
{
    const struct fi_ep_attr *limits = endpoint->info->ep_attr;

    if (limits->max_msg_size >= endpoint->sizes[TRANSFER_SIZES - 1] &&
        (!limits->mem_tag_format || limits->mem_tag_format >> (MIN_TAG_BITS - 1)))
        return 0;
    return error_set(LCAL_ERROR_NOT_SUPPORTED,
                     "libfabric's %s provider has too short tags or messages; set FI_PROVIDER",
                     endpoint->info->fabric_attr->prov_name);
}

/* Where a queue's descriptor is spoilt by its first completion, that of a second queue serves,
 * which never gets one: it still reports the domain's sockets. A provider need not offer any. */
static int open_queues(struct endpoint *self)
{
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    struct fid_cq **waitable =
        self->limits.signals_for_good ? &self->idle_queue : &self->completions;

    if (fi_cq_open(self->domain, &queue, waitable, NULL) != 0)
        *waitable = NULL;
    if (!*waitable || fi_control(&(*waitable)->fid, FI_GETWAIT, &self->wait_descriptor) != 0)
        self->wait_descriptor = -1;
    queue.wait_obj = FI_WAIT_NONE;
    return self->completions ? 0 : fi_cq_open(self->domain, &queue, &self->completions, NULL);
}

/* rxm sizes its queue for 1024 peers, which only a variable can change. */
static int enable(struct endpoint *self)
{
    int code = endpoint_check(self, fi_enable(self->ep), "enable its endpoint");

    if (code && self->cause == FI_EINVAL && strstr(self->own.provider, "ofi_rxm"))
        return error_set(
            code, "%s; if the device has short queues, set FI_UNIVERSE_SIZE to the number of ranks",
            error_text());
    return code;
}

static int open_objects(struct endpoint *self)
{
    struct endpoint_info *info = &self->own;
    struct fi_av_attr table = {.type = FI_AV_TABLE};
    size_t length = sizeof(info->address);

    TRY(endpoint_check(self, libfabric.fabric(self->info->fabric_attr, &self->fabric, NULL),
                       "start"));
    TRY(endpoint_check(self, fi_domain(self->fabric, self->info, &self->domain, NULL),
                       "open a domain"));
    TRY(endpoint_check(self, fi_av_open(self->domain, &table, &self->addresses, NULL),
                       "open a table"));
    TRY(endpoint_check(self, open_queues(self), "open a queue"));
    TRY(endpoint_check(self, fi_endpoint(self->domain, self->info, &self->ep, NULL),
                       "open an endpoint"));
    TRY(endpoint_check(self, fi_ep_bind(self->ep, &self->addresses->fid, 0), "bind its table"));
    TRY(endpoint_check(self, fi_ep_bind(self->ep, &self->completions->fid, FI_TRANSMIT | FI_RECV),
                       "bind its queue"));
    TRY(enable(self));
    return endpoint_check(self, fi_getname(&self->ep->fid, info->address, &length),
                          "tell its address");
}

/* Takes over `provider`. */
static int open_on(struct fi_info *provider, const struct endpoint_job *job,
                   struct endpoint **result)
{
    struct endpoint *endpoint = calloc(1, sizeof(*endpoint) + job->ranks * sizeof(struct remote));

    *result = endpoint;
    if (!endpoint || !provider) {
        libfabric.freeinfo(provider);
        return error_no_memory("the fabric endpoint");
    }
    *endpoint = (struct endpoint){provider, .limits = provider_limits(provider),
                                  .token = job->token, .rank = job->rank, .ranks = job->ranks};
    memcpy(endpoint->sizes, job->sizes, sizeof(endpoint->sizes));
    for (int peer = 0; peer < job->ranks; peer++)
        endpoint->remotes[peer] = (struct remote){FI_ADDR_NOTAVAIL, .knock.socket = -1};
    snprintf(endpoint->own.provider, sizeof(endpoint->own.provider), "%s",
             provider->fabric_attr->prov_name);
    TRY(check_limits(endpoint));
    return open_objects(endpoint);
}

/* Opening an endpoint can be slow, and not every provider says why it has failed. */
static bool is_port_taken(const union address *address)
{
    struct socket_address tcp = socket_tcp(&address->any, ntohs(address->v4.sin_port));
    int listener = socket_listen(&tcp);
    bool is_taken = listener < 0 && errno == EADDRINUSE;

    descriptor_close(&listener);
    return is_taken;
}

/* Leaves `result` null after a failure. */
static int open_in_range(const struct fi_info *provider, const struct endpoint_job *job,
                         struct endpoint **result)
{
    for (struct port_search search = ports_search(); ports_next(&search);) {
        union address *address = search.port ? adapter_ip_address(provider) : NULL;

        if (address)
            address->v4.sin_port = htons(search.port); /* at the same offset in both families */
        if (address && is_port_taken(address))
            continue;

        int code = open_on(libfabric.dupinfo(provider), job, result);
        if (!code)
            return 0;

        /* verbs has ports of its own, and finds no device for one that is in use. */
        int cause = *result ? (*result)->cause : 0;
        bool was_taken = address && (cause == FI_EADDRINUSE || cause == FI_ENODATA);
        endpoint_close(*result);
        *result = NULL;
        if (!was_taken && !(address && is_port_taken(address)))
            return code;
    }
    ports_explain();
    return LCAL_ERROR_TRANSPORT;
}

int endpoint_open(struct provider_search *search, const struct fabric_site *site,
                  const struct endpoint_job *job, struct endpoint **endpoint)
{
    for (*endpoint = NULL;;) {
        struct fi_info *provider;

        TRY(provider_find(search, site, job->ranks, &provider));
        int code = open_in_range(provider, job, endpoint);
        libfabric.freeinfo(provider);
        /* The next provider would need the same memory and descriptors, but need not pin any. */
        if (!code || (code == LCAL_ERROR_OUT_OF_MEMORY && !search->choice.is_native))
            return code;
        provider_reject(search, code);
    }
}

int endpoint_open_shared(const struct endpoint *model, const size_t sizes[TRANSFER_SIZES],
                         struct endpoint **endpoint)
{
    struct endpoint_job job = {model->rank, model->ranks, model->token};
    struct fi_info *provider = libfabric.dupinfo(model->info);

    memcpy(job.sizes, sizes, sizeof(job.sizes));
    int code =
        provider ? open_in_range(provider, &job, endpoint) : error_no_memory("the fabric endpoint");
    libfabric.freeinfo(provider);
    if (!code)
        (*endpoint)->is_shared = true;
    return code;
}

/* ---- Closing ---- */

/* libfabric 2's rxm can crash as it closes over verbs, if it finds completions that were not read.
 */
static void discard_completions(struct endpoint *endpoint)
{
    struct fi_cq_msg_entry entry;

    for (int turn = 0; turn < DRAINING_TURNS; turn++)
        if (fi_cq_read(endpoint->completions, &entry, 1) == -FI_EAVAIL)
            fi_cq_readerr(endpoint->completions, &(struct fi_cq_err_entry){0}, 0);
}

void endpoint_shut(struct endpoint *endpoint)
{
    if (!endpoint->ep)
        return;
    if (endpoint->limits.pins && endpoint->made)
        discard_completions(endpoint);
    /* An endpoint that regions are still bound to refuses to close, and would go on receiving. */
    if (endpoint->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        registration_close_all(endpoint);

    int result = fi_close(&endpoint->ep->fid);
    if (result)
        log_line(LOG_WARN, "libfabric's %s provider cannot close its endpoint: %s",
                 endpoint->own.provider, libfabric.strerror(-result));
    endpoint->ep = NULL;
    registration_close_all(endpoint);
}

void endpoint_close(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    endpoint_shut(endpoint);
    for (int rank = 0; rank < endpoint->ranks; rank++)
        descriptor_close(&endpoint->remotes[rank].knock.socket);
    if (endpoint->completions)
        fi_close(&endpoint->completions->fid);
    if (endpoint->idle_queue)
        fi_close(&endpoint->idle_queue->fid);
    if (endpoint->addresses)
        fi_close(&endpoint->addresses->fid);
    if (endpoint->domain)
        fi_close(&endpoint->domain->fid);
    if (endpoint->fabric)
        fi_close(&endpoint->fabric->fid);
    if (endpoint->info)
        libfabric.freeinfo(endpoint->info);
    while (endpoint->made) {
        struct transfer *transfer = endpoint->made;

        endpoint->made = transfer->next_made;
        free(transfer->bounce);
        free(transfer);
    }
    free(endpoint);
}
