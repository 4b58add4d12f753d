#include "transport/fabric/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"

enum { MAX_COMPLETIONS = 16, MAX_SHARED_SENDS = 16, RECEIVING = -1 };

/* From the lowest bit, a tag has a 1, the sender's rank, and as much of a count as fits. */
enum { TAG_RANK_SHIFT = 1, TAG_COUNT_SHIFT = 13, MIN_TAG_BITS = 30 };

enum { MAX_GREETING_DOUBLINGS = 8 }; /* of the pause between two */

struct queue {
    struct transfer *first;
    struct transfer *last;
};

struct remote {
    fi_addr_t address; /* FI_ADDR_NOTAVAIL until first used */
    char name[FI_NAME_MAX];
    uint64_t tags;
    int posted; /* sends that the provider has */
    int wanted; /* waiting ones that have a user. The others leave with the next of these. */
    struct queue waiting;
    bool has_name;
    bool was_heard; /* see struct greeting */
    int greetings;  /* sent so far */
    int64_t next_greeting;
};

struct endpoint {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_cq *idle_queue; /* see open_queues */
    int wait_descriptor;
    struct fid_ep *ep;
    struct endpoint_info own;
    struct fid_mr *exposed;
    struct provider_limits limits;
    uint64_t token;
    uint64_t last_key;
    size_t sizes[TRANSFER_SIZES];
    struct transfer *spare[TRANSFER_SIZES];
    struct transfer *made;
    struct queue waiting_receives;
    int waiting_sends; /* that are wanted */
    bool is_shared;
    int failure;
    char failure_text[ERROR_TEXT_BYTES];
    int rank;
    int ranks;
    struct remote remotes[];
};

/* Takes a libfabric result. The first failure sticks. */
static int check(struct endpoint *endpoint, ssize_t result, const char *action)
{
    if (result >= 0)
        return 0;
    if (!endpoint->failure) {
        bool exhausted = result == -FI_ENOMEM || result == -FI_EMFILE;

        endpoint->failure = exhausted ? LCAL_ERROR_OUT_OF_MEMORY : LCAL_ERROR_TRANSPORT;
        snprintf(endpoint->failure_text, sizeof(endpoint->failure_text),
                 "libfabric's %s provider cannot %s: %s", endpoint->info->fabric_attr->prov_name,
                 action, libfabric.strerror((int)-result));
    }
    return error_set(endpoint->failure, "%s", endpoint->failure_text);
}

int endpoint_failure(const struct endpoint *endpoint)
{
    return endpoint->failure ? error_set(endpoint->failure, "%s", endpoint->failure_text) : 0;
}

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

static int open_objects(struct endpoint *self)
{
    struct endpoint_info *info = &self->own;
    struct fi_av_attr table = {.type = FI_AV_TABLE};
    size_t length = sizeof(info->address);

    TRY(check(self, libfabric.fabric(self->info->fabric_attr, &self->fabric, NULL), "start"));
    TRY(check(self, fi_domain(self->fabric, self->info, &self->domain, NULL), "open a domain"));
    TRY(check(self, fi_av_open(self->domain, &table, &self->addresses, NULL), "open a table"));
    TRY(check(self, open_queues(self), "open a queue"));
    TRY(check(self, fi_endpoint(self->domain, self->info, &self->ep, NULL), "open an endpoint"));
    TRY(check(self, fi_ep_bind(self->ep, &self->addresses->fid, 0), "bind its table"));
    TRY(check(self, fi_ep_bind(self->ep, &self->completions->fid, FI_TRANSMIT | FI_RECV),
              "bind its queue"));
    TRY(check(self, fi_enable(self->ep), "enable its endpoint"));
    return check(self, fi_getname(&self->ep->fid, info->address, &length), "tell its address");
}

int endpoint_open(struct fi_info *provider, int rank, int ranks, uint64_t token,
                  const size_t sizes[TRANSFER_SIZES], struct endpoint **result)
{
    struct endpoint *endpoint = calloc(1, sizeof(*endpoint) + ranks * sizeof(struct remote));

    *result = endpoint;
    if (!endpoint || !provider) {
        libfabric.freeinfo(provider);
        return error_no_memory("the fabric endpoint");
    }
    *endpoint = (struct endpoint){provider, .limits = provider_limits(provider), .token = token,
                                  .rank = rank, .ranks = ranks};
    memcpy(endpoint->sizes, sizes, sizeof(endpoint->sizes));
    for (int peer = 0; peer < ranks; peer++)
        endpoint->remotes[peer].address = FI_ADDR_NOTAVAIL;
    snprintf(endpoint->own.provider, sizeof(endpoint->own.provider), "%s",
             provider->fabric_attr->prov_name);
    TRY(check_limits(endpoint));
    return open_objects(endpoint);
}

int endpoint_open_shared(const struct endpoint *model, const size_t sizes[TRANSFER_SIZES],
                         struct endpoint **endpoint)
{
    TRY(endpoint_open(libfabric.dupinfo(model->info), model->rank, model->ranks, model->token,
                      sizes, endpoint));
    (*endpoint)->is_shared = true;
    return 0;
}

const struct endpoint_info *endpoint_own_address(const struct endpoint *endpoint)
{
    return &endpoint->own;
}

void endpoint_learn_address(struct endpoint *endpoint, int rank, const struct endpoint_info *info)
{
    memcpy(endpoint->remotes[rank].name, info->address, sizeof(info->address));
    endpoint->remotes[rank].has_name = true;
}

uint64_t endpoint_new_tag(struct endpoint *endpoint, int rank)
{
    uint64_t format = endpoint->info->ep_attr->mem_tag_format;
    uint64_t count = endpoint->token + endpoint->remotes[rank].tags++;
    uint64_t tag = 1 | (uint64_t)endpoint->rank << TAG_RANK_SHIFT | count << TAG_COUNT_SHIFT;

    return tag & UINT64_MAX >> (format ? __builtin_clzll(format) : 0);
}

/* ---- Memory ---- */

static int register_region(struct endpoint *self, void *start, size_t bytes, uint64_t rights,
                           uint64_t key, struct fid_mr **region)
{
    TRY(check(self, fi_mr_reg(self->domain, start, bytes, rights, 0, key, 0, region, NULL),
              "register memory"));
    if (!(self->info->domain_attr->mr_mode & FI_MR_ENDPOINT))
        return 0;
    TRY(check(self, fi_mr_bind(*region, &self->ep->fid, 0), "bind memory"));
    return check(self, fi_mr_enable(*region), "enable memory");
}

static void close_region(struct fid_mr **region)
{
    if (*region)
        fi_close(&(*region)->fid);
    *region = NULL;
}

static int describe_memory(struct endpoint *endpoint, struct transfer *transfer, void **descriptor)
{
    static const uint64_t rights[] = {[TRANSFER_MESSAGE] = FI_SEND | FI_RECV,
                                      [TRANSFER_WRITE] = FI_WRITE,
                                      [TRANSFER_READ] = FI_READ};
    size_t storage = endpoint->sizes[transfer->size_class];
    bool own = (uintptr_t)transfer->data - (uintptr_t)transfer->storage < storage;
    struct fid_mr **region = own ? &transfer->own_region : &transfer->borrowed_region;

    *descriptor = NULL;
    if (!endpoint->limits.registers)
        return 0;
    if (!*region)
        TRY(register_region(endpoint, own ? transfer->storage : transfer->data,
                            own ? storage : transfer->bytes, rights[transfer->operation],
                            ++endpoint->last_key, region));
    *descriptor = fi_mr_desc(*region);
    return 0;
}

int endpoint_expose(struct endpoint *endpoint, void *start, size_t bytes, uint64_t secret,
                    struct remote_memory *remote)
{
    const struct fi_domain_attr *domain = endpoint->info->domain_attr;
    /* The top bit keeps the key apart from the counted ones. */
    uint64_t top = UINT64_C(1) << (8 * CLAMP(domain->mr_key_size, 1, sizeof(top)) - 1);

    if (!endpoint->exposed)
        register_region(endpoint, start, bytes, FI_REMOTE_READ | FI_REMOTE_WRITE,
                        top | (secret % (top - 1)), &endpoint->exposed);
    TRY(endpoint_failure(endpoint));
    remote->address = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0;
    remote->key = fi_mr_key(endpoint->exposed);
    return 0;
}

const struct provider_limits *endpoint_limits(const struct endpoint *endpoint)
{
    return &endpoint->limits;
}

struct transfer *endpoint_take(struct endpoint *endpoint, const void *user, size_t storage)
{
    int size_class = 0;

    while (endpoint->sizes[size_class] < storage)
        size_class++;
    struct transfer *transfer = endpoint->spare[size_class];
    if (transfer) {
        endpoint->spare[size_class] = transfer->next;
        transfer->user = user;
        transfer->failed = transfer->is_awaited = false;
        transfer->moved = 0;
        transfer->operation = TRANSFER_MESSAGE;
        return transfer;
    }
    transfer = aligned_alloc(CACHE_LINE,
                             round_up(sizeof(*transfer) + endpoint->sizes[size_class], CACHE_LINE));
    if (!transfer) {
        check(endpoint, -FI_ENOMEM, "get a buffer");
        return NULL;
    }
    *transfer =
        (struct transfer){.user = user, .size_class = size_class, .next_made = endpoint->made};
    endpoint->made = transfer;
    return transfer;
}

void endpoint_recycle(struct endpoint *endpoint, struct transfer *transfer)
{
    close_region(&transfer->borrowed_region);
    transfer->user = NULL;
    transfer->next = endpoint->spare[transfer->size_class];
    endpoint->spare[transfer->size_class] = transfer;
}

/* ---- First contact ---- */

/* When two ranks connect to each other at once, the `net` provider may drop both connections, with
 * whatever was sent on them. So until we have heard from a rank it gets only greetings, which are
 * repeated, and may be lost. */
struct greeting {
    uint64_t token;
    int32_t rank;
    int32_t wants_answer;
};

static void insert_address(struct endpoint *self, struct remote *remote)
{
    if (remote->address != FI_ADDR_NOTAVAIL)
        return;
    descriptor_reserve_standard(); /* the first send may open a connection */
    if (fi_av_insert(self->addresses, remote->name, 1, &remote->address, 0, NULL) != 1)
        check(self, -FI_EADDRNOTAVAIL, "use a peer's address");
}

static bool send_greeting(struct endpoint *self, const struct remote *remote, bool wants_answer)
{
    struct greeting greeting = {self->token, self->rank, wants_answer};

    return !self->failure && fi_inject(self->ep, &greeting, sizeof(greeting), remote->address) == 0;
}

static void greet(struct endpoint *self, struct remote *remote)
{
    int64_t now = clock_now();

    if (now < remote->next_greeting || !send_greeting(self, remote, true))
        return;
    remote->next_greeting = now + (MILLISECOND << MIN(remote->greetings, MAX_GREETING_DOUBLINGS));
    remote->greetings++;
}

/* The receive's owner then discards it, since it is too short for a header. */
static void hear_greeting(struct endpoint *self, const struct transfer *receive)
{
    struct greeting greeting;

    memcpy(&greeting, receive->data, sizeof(greeting));
    if (greeting.token != self->token || greeting.rank < 0 || greeting.rank >= self->ranks)
        return;

    struct remote *remote = &self->remotes[greeting.rank];
    remote->was_heard = true;
    if (greeting.wants_answer && remote->has_name) {
        insert_address(self, remote);
        send_greeting(self, remote, false);
    }
}

/* ---- Traffic ---- */

static void count_waiting(struct endpoint *self, const struct transfer *transfer, int change)
{
    if (!transfer->user)
        return;
    self->remotes[transfer->rank].wanted += change;
    self->waiting_sends += change;
}

static void enqueue(struct endpoint *self, struct transfer *transfer)
{
    bool sends = transfer->rank != RECEIVING;
    struct queue *queue = sends ? &self->remotes[transfer->rank].waiting : &self->waiting_receives;

    transfer->is_under_way = true;
    transfer->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = transfer;
    queue->last = transfer;
    if (sends)
        count_waiting(self, transfer, 1);
}

/* A message that the provider would segment goes as several of one tag, each after the last. */
static size_t next_piece(const struct endpoint *self, const struct transfer *transfer)
{
    if (transfer->operation != TRANSFER_MESSAGE || transfer->bytes > self->limits.segmented_bytes)
        return transfer->bytes;
    return MIN(transfer->bytes - transfer->moved, self->limits.eager_bytes);
}

static void finish(struct endpoint *self, struct transfer *transfer, bool failed)
{
    transfer->is_under_way = false;
    transfer->failed = failed;
    if (transfer->user)
        transfer->done(transfer);
    else
        endpoint_recycle(self, transfer);
}

static void finish_piece(struct endpoint *self, struct transfer *transfer, size_t received)
{
    size_t expected = next_piece(self, transfer);
    size_t bytes = transfer->rank == RECEIVING ? received : expected;

    if (transfer->rank == RECEIVING && transfer->tag == UNTAGGED &&
        bytes == sizeof(struct greeting))
        hear_greeting(self, transfer);
    transfer->moved += bytes;
    if (bytes == expected && transfer->moved < transfer->bytes)
        enqueue(self, transfer);
    else
        finish(self, transfer, false);
}

static ssize_t post_receive(struct endpoint *self, struct transfer *transfer, void *descriptor)
{
    if (transfer->tag == UNTAGGED)
        return fi_recv(self->ep, transfer->data, transfer->bytes, descriptor, FI_ADDR_UNSPEC,
                       transfer);
    return fi_trecv(self->ep, transfer->data + transfer->moved, next_piece(self, transfer),
                    descriptor, FI_ADDR_UNSPEC, transfer->tag, 0, transfer);
}

static ssize_t post(struct endpoint *self, struct transfer *transfer, void *descriptor,
                    fi_addr_t peer)
{
    if (transfer->operation == TRANSFER_MESSAGE && transfer->tag == UNTAGGED)
        return fi_send(self->ep, transfer->data, transfer->bytes, descriptor, peer, transfer);
    if (transfer->operation == TRANSFER_MESSAGE)
        return fi_tsend(self->ep, transfer->data + transfer->moved, next_piece(self, transfer),
                        descriptor, peer, transfer->tag, transfer);

    struct iovec here = {transfer->data, transfer->bytes};
    struct fi_rma_iov there = {transfer->remote.address, transfer->bytes, transfer->remote.key};
    struct fi_msg_rma message = {&here, &descriptor, 1, peer, &there, 1, transfer};
    return transfer->operation == TRANSFER_READ
               ? fi_readmsg(self->ep, &message, FI_COMPLETION)
               : fi_writemsg(self->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static void flush_sends(struct endpoint *self, struct remote *remote)
{
    struct transfer *transfer;
    void *descriptor;

    insert_address(self, remote);
    if (self->limits.needs_greeting && !remote->was_heard) {
        greet(self, remote);
        return;
    }
    while ((transfer = remote->waiting.first) && !self->failure &&
           !(self->is_shared && remote->posted >= MAX_SHARED_SENDS)) {
        bool inject = transfer->operation == TRANSFER_MESSAGE && transfer->tag == UNTAGGED &&
                      !(self->is_shared && remote->posted) &&
                      transfer->bytes <= self->info->tx_attr->inject_size;
        ssize_t result = -FI_EAGAIN;

        if (inject)
            result = fi_inject(self->ep, transfer->data, transfer->bytes, remote->address);
        else if (describe_memory(self, transfer, &descriptor) == 0)
            result = post(self, transfer, descriptor, remote->address);
        if (result == -FI_EAGAIN)
            return;
        remote->waiting.first = transfer->next;
        count_waiting(self, transfer, -1);
        if (result < 0 || inject)
            finish(self, transfer, result < 0);
        else
            remote->posted++;
    }
}

static void flush_receives(struct endpoint *self)
{
    struct transfer *transfer;
    void *descriptor;

    while ((transfer = self->waiting_receives.first) &&
           describe_memory(self, transfer, &descriptor) == 0) {
        ssize_t result = post_receive(self, transfer, descriptor);

        if (result == -FI_EAGAIN || check(self, result, "post a receive") != 0)
            return;
        self->waiting_receives.first = transfer->next;
    }
}

void endpoint_send(struct endpoint *endpoint, int rank, struct transfer *transfer)
{
    transfer->rank = rank;
    enqueue(endpoint, transfer);
    if (endpoint->ep)
        flush_sends(endpoint, &endpoint->remotes[rank]);
}

void endpoint_receive(struct endpoint *endpoint, struct transfer *transfer)
{
    transfer->rank = RECEIVING;
    enqueue(endpoint, transfer);
    if (endpoint->ep)
        flush_receives(endpoint);
}

static struct transfer *take_back(struct endpoint *self, struct transfer *transfer)
{
    if (transfer->rank != RECEIVING)
        self->remotes[transfer->rank].posted--;
    return transfer;
}

bool endpoint_progress(struct endpoint *endpoint)
{
    struct fi_cq_msg_entry entries[MAX_COMPLETIONS];
    struct fi_cq_err_entry error = {0};

    if (!endpoint->ep)
        return false;
    flush_receives(endpoint);
    for (int rank = 0; endpoint->waiting_sends && rank < endpoint->ranks; rank++)
        if (endpoint->remotes[rank].wanted)
            flush_sends(endpoint, &endpoint->remotes[rank]);

    ssize_t count = fi_cq_read(endpoint->completions, entries, MAX_COMPLETIONS);
    for (int i = 0; i < count; i++)
        if (entries[i].op_context)
            finish_piece(endpoint, take_back(endpoint, entries[i].op_context), entries[i].len);
    if (count == -FI_EAVAIL && fi_cq_readerr(endpoint->completions, &error, 0) == 1 &&
        error.op_context)
        finish(endpoint, take_back(endpoint, error.op_context), true);
    return count > 0;
}

bool endpoint_has_backlog(const struct endpoint *endpoint)
{
    return endpoint->ep && (endpoint->waiting_sends || endpoint->waiting_receives.first);
}

int endpoint_prepare_to_sleep(struct endpoint *endpoint)
{
    struct fid *queue = &(endpoint->idle_queue ?: endpoint->completions)->fid;

    if (!endpoint->ep || endpoint->wait_descriptor < 0 || fi_trywait(endpoint->fabric, &queue, 1))
        return -1;
    return endpoint->wait_descriptor;
}

/* ---- The end ---- */

void endpoint_send_empty(struct endpoint *endpoint, int rank, uint64_t tag)
{
    if (rank < 0 || rank >= endpoint->ranks || endpoint->remotes[rank].address == FI_ADDR_NOTAVAIL)
        return;

    struct transfer *transfer = endpoint_take(endpoint, NULL, 0);
    if (!transfer)
        return;
    transfer->data = transfer->storage;
    transfer->bytes = 0;
    transfer->tag = tag;
    endpoint_send(endpoint, rank, transfer);
}

/* A payload is awaited too if it heads the queue, since its header has gone, or if it has begun. */
static void drop_queued(struct endpoint *self, int rank, const void *user)
{
    struct transfer *first = self->remotes[rank].waiting.first;

    self->remotes[rank].waiting.first = NULL;
    for (struct transfer *transfer = first, *next; transfer; transfer = next) {
        next = transfer->next;
        count_waiting(self, transfer, -1);
        transfer->is_under_way = false;
        if (transfer->user != user)
            enqueue(self, transfer);
        else if (self->is_shared && transfer->tag != UNTAGGED &&
                 (transfer->is_awaited || transfer == first || transfer->moved))
            endpoint_send_empty(self, rank, transfer->tag);
    }
}

void endpoint_drop_queued(struct endpoint *endpoint, const void *user)
{
    for (int rank = 0; endpoint->waiting_sends && rank < endpoint->ranks; rank++)
        if (endpoint->remotes[rank].wanted)
            drop_queued(endpoint, rank, user);
}

void endpoint_disown(struct endpoint *endpoint, const void *user)
{
    for (struct transfer *transfer = endpoint->made; transfer; transfer = transfer->next_made) {
        if (transfer->user != user)
            continue;
        transfer->user = NULL;
        if (!transfer->is_under_way)
            endpoint_recycle(endpoint, transfer);
    }
}

static void close_regions(struct endpoint *endpoint)
{
    close_region(&endpoint->exposed);
    for (struct transfer *transfer = endpoint->made; transfer; transfer = transfer->next_made) {
        close_region(&transfer->own_region);
        close_region(&transfer->borrowed_region);
    }
}

void endpoint_shut(struct endpoint *endpoint)
{
    if (!endpoint->ep)
        return;
    /* An endpoint that regions are still bound to refuses to close, and would go on receiving. */
    if (endpoint->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        close_regions(endpoint);
    fi_close(&endpoint->ep->fid);
    endpoint->ep = NULL;
    close_regions(endpoint);
}

void endpoint_close(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    endpoint_shut(endpoint);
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
        free(transfer);
    }
    free(endpoint);
}
