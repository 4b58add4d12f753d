#include "transport/fabric/endpoint.h"

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/text.h"
#include "transport/fabric/endpoint_state.h"
#include "transport/fabric/locked_memory.h"

enum { MAX_COMPLETIONS = 16, MAX_SHARED_SENDS = 16 };

/* From the lowest bit, a tag has a 1, the sender's rank, and as much of a count as fits. */
enum { TAG_RANK_SHIFT = 1, TAG_COUNT_SHIFT = 13 };

/* ---- Failures ---- */

/* Providers report a lack of locked memory in many ways. */
static void add_reason(const struct endpoint *endpoint, int cause, struct text *text)
{
    text_add(text, "%s", libfabric.strerror(cause));
    if (endpoint->limits.pins && locked_memory_check(locked_memory_needed(endpoint->ranks) / 2))
        text_add(text, " (%s)", error_text());
}

int endpoint_check(struct endpoint *endpoint, ssize_t result, const char *action)
{
    if (result >= 0)
        return 0;
    if (!endpoint->failure) {
        struct text text = text_over(endpoint->failure_text, sizeof(endpoint->failure_text));
        bool exhausted = result == -FI_ENOMEM || result == -FI_EMFILE;

        endpoint->failure = exhausted ? LCAL_ERROR_OUT_OF_MEMORY : LCAL_ERROR_TRANSPORT;
        endpoint->cause = (int)-result;
        text_add(&text, "libfabric's %s provider cannot %s: ", endpoint->own.provider, action);
        add_reason(endpoint, endpoint->cause, &text);
    }
    return error_set(endpoint->failure, "%s", endpoint->failure_text);
}

static void note_transfer_error(struct endpoint *self, const struct fi_cq_err_entry *error)
{
    struct text text = text_over(self->transfer_error, sizeof(self->transfer_error));
    char buffer[ERROR_TEXT_BYTES / 4] = "";
    const char *detail = error->prov_errno && abs(error->prov_errno) != abs(error->err)
                             ? fi_cq_strerror(self->completions, error->prov_errno, error->err_data,
                                              buffer, sizeof(buffer))
                             : NULL;

    text_add(&text, "libfabric's %s provider says: ", self->own.provider);
    if (detail && *detail)
        text_add(&text, "%.100s: ", detail);
    add_reason(self, abs(error->err), &text);
}

const char *endpoint_transfer_error(const struct endpoint *endpoint)
{
    return endpoint->transfer_error;
}

int endpoint_failure(const struct endpoint *endpoint)
{
    return endpoint->failure ? error_set(endpoint->failure, "%s", endpoint->failure_text) : 0;
}

/* ---- Addresses ---- */

const struct endpoint_info *endpoint_own_address(const struct endpoint *endpoint)
{
    return &endpoint->own;
}

void endpoint_learn_address(struct endpoint *endpoint, int rank, const struct endpoint_info *info)
{
    memcpy(endpoint->remotes[rank].name, info->address, sizeof(info->address));
    endpoint->remotes[rank].has_name = true;
}

struct address_text endpoint_describe_peer(const struct endpoint *endpoint, int rank)
{
    struct address_text result;
    char uri[sizeof(result.text)] = "";

    fi_av_straddr(endpoint->addresses, endpoint->remotes[rank].name, uri,
                  &(size_t){sizeof(uri) - 1});

    const char *scheme_end = strstr(uri, "://");
    snprintf(result.text, sizeof(result.text), "%s", scheme_end ? scheme_end + strlen("://") : uri);
    return result;
}

uint64_t endpoint_new_tag(struct endpoint *endpoint, int rank)
{
    uint64_t format = endpoint->info->ep_attr->mem_tag_format;
    uint64_t count = endpoint->token + endpoint->remotes[rank].tags++;
    uint64_t tag = 1 | (uint64_t)endpoint->rank << TAG_RANK_SHIFT | count << TAG_COUNT_SHIFT;

    return tag & UINT64_MAX >> (format ? __builtin_clzll(format) : 0);
}

/* ---- Transfers ---- */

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
        endpoint_check(endpoint, -FI_ENOMEM, "get a buffer");
        return NULL;
    }
    *transfer =
        (struct transfer){.user = user, .size_class = size_class, .next_made = endpoint->made};
    endpoint->made = transfer;
    return transfer;
}

void endpoint_recycle(struct endpoint *endpoint, struct transfer *transfer)
{
    if (endpoint->limits.registers)
        registration_release(transfer);
    transfer->user = NULL;
    transfer->next = endpoint->spare[transfer->size_class];
    endpoint->spare[transfer->size_class] = transfer;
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
    if (transfer->bounce)
        registration_end_transfer(transfer);
    if (transfer->user)
        transfer->done(transfer);
    else
        endpoint_recycle(self, transfer);
}

static void finish_piece(struct endpoint *self, struct transfer *transfer, size_t received)
{
    size_t expected = next_piece(self, transfer);
    size_t bytes = transfer->rank == RECEIVING ? received : expected;

    if (transfer->rank == RECEIVING && transfer->tag == UNTAGGED && bytes == GREETING_BYTES)
        greeting_hear(self, transfer);
    transfer->moved += bytes;
    if (bytes == expected && transfer->moved < transfer->bytes)
        enqueue(self, transfer);
    else
        finish(self, transfer, false);
}

static int describe_memory(struct endpoint *self, struct transfer *transfer, void **descriptor)
{
    *descriptor = NULL;
    return self->limits.registers ? registration_describe(self, transfer, descriptor) : 0;
}

/* Of the next piece. An untagged message is always in the transfer's own storage. */
static char *place_of(const struct transfer *transfer)
{
    return (transfer->bounce ?: transfer->data) + transfer->moved;
}

static ssize_t post_receive(struct endpoint *self, struct transfer *transfer, void *descriptor)
{
    if (transfer->tag == UNTAGGED)
        return fi_recv(self->ep, transfer->data, transfer->bytes, descriptor, FI_ADDR_UNSPEC,
                       transfer);
    return fi_trecv(self->ep, place_of(transfer), next_piece(self, transfer), descriptor,
                    FI_ADDR_UNSPEC, transfer->tag, 0, transfer);
}

static ssize_t post(struct endpoint *self, struct transfer *transfer, void *descriptor,
                    fi_addr_t peer)
{
    if (transfer->operation == TRANSFER_MESSAGE && transfer->tag == UNTAGGED)
        return fi_send(self->ep, transfer->data, transfer->bytes, descriptor, peer, transfer);
    if (transfer->operation == TRANSFER_MESSAGE)
        return fi_tsend(self->ep, place_of(transfer), next_piece(self, transfer), descriptor, peer,
                        transfer->tag, transfer);

    struct iovec here = {place_of(transfer), transfer->bytes};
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

    if (!remote->was_reached)
        greeting_prepare(self, remote);
    if (self->limits.needs_greeting && !remote->was_heard) {
        greeting_send(self, remote);
        knock_note_delay(self, remote);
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
        if (result == -FI_EAGAIN && !remote->was_reached)
            knock_note_delay(self, remote);
        if (result == -FI_EAGAIN)
            return;
        if (result < 0)
            note_transfer_error(self, &(struct fi_cq_err_entry){.err = (int)result});
        if (!remote->was_reached)
            descriptor_close(&remote->knock.socket);
        remote->was_reached = true;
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

        if (result == -FI_EAGAIN || endpoint_check(self, result, "post a receive") != 0)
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
        error.op_context) {
        note_transfer_error(endpoint, &error);
        finish(endpoint, take_back(endpoint, error.op_context), true);
    }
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
