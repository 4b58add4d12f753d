/* RDMA providers move only memory that is registered with them. A transfer's own storage stays
 * registered. The program's memory is registered for each transfer, which the provider's cache
 * makes cheap; where that is refused, as for a read-only input, the data goes through a bounce
 * buffer. */
#include <stdlib.h>
#include <string.h>

#include "transport/fabric/endpoint_state.h"
#include "transport/fabric/locked_memory.h"

static void close_region(struct fid_mr **region)
{
    if (*region)
        fi_close(&(*region)->fid);
    *region = NULL;
}

/* Gives libfabric's result. */
static int register_region(struct endpoint *self, void *start, size_t bytes, uint64_t rights,
                           uint64_t key, struct fid_mr **region)
{
    int result = fi_mr_reg(self->domain, start, bytes, rights, 0, key, 0, region, NULL);

    if (result)
        *region = NULL;
    else if (self->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        result = fi_mr_bind(*region, &self->ep->fid, 0) ?: fi_mr_enable(*region);
    if (result)
        close_region(region);
    return result;
}

static int register_local(struct endpoint *self, const struct transfer *transfer, void *start,
                          size_t bytes, struct fid_mr **region)
{
    static const uint64_t rights[] = {[TRANSFER_MESSAGE] = FI_SEND | FI_RECV,
                                      [TRANSFER_WRITE] = FI_WRITE,
                                      [TRANSFER_READ] = FI_READ};

    return register_region(self, start, bytes, rights[transfer->operation], ++self->last_key,
                           region);
}

static bool is_incoming(const struct transfer *transfer)
{
    return transfer->rank == RECEIVING || transfer->operation == TRANSFER_READ;
}

static int register_borrowed(struct endpoint *self, struct transfer *transfer)
{
    struct fid_mr **region = &transfer->borrowed_region;

    if (register_local(self, transfer, transfer->data, transfer->bytes, region) == 0)
        return 0;
    transfer->bounce = transfer->bounce ?: malloc(transfer->bytes);
    if (!transfer->bounce)
        return -FI_ENOMEM;
    if (!is_incoming(transfer))
        memcpy(transfer->bounce, transfer->data, transfer->bytes);
    return register_local(self, transfer, transfer->bounce, transfer->bytes, region);
}

int registration_describe(struct endpoint *endpoint, struct transfer *transfer, void **descriptor)
{
    size_t storage = endpoint->sizes[transfer->size_class];
    bool own = (uintptr_t)transfer->data - (uintptr_t)transfer->storage < storage;
    struct fid_mr **region = own ? &transfer->own_region : &transfer->borrowed_region;

    if (!*region)
        TRY(endpoint_check(
            endpoint,
            own ? register_local(endpoint, transfer, transfer->storage, storage, region)
                : register_borrowed(endpoint, transfer),
            "register memory"));
    *descriptor = *region ? fi_mr_desc(*region) : NULL;
    return 0;
}

void registration_end_transfer(struct transfer *transfer)
{
    if (is_incoming(transfer) && transfer->user && !transfer->failed)
        memcpy(transfer->data, transfer->bounce, transfer->moved);
}

void registration_release(struct transfer *transfer)
{
    close_region(&transfer->borrowed_region);
    free(transfer->bounce);
    transfer->bounce = NULL;
}

bool endpoint_expose(struct endpoint *endpoint, void *start, size_t bytes, uint64_t secret,
                     struct remote_memory *remote)
{
    const struct fi_domain_attr *domain = endpoint->info->domain_attr;
    /* The top bit keeps the key apart from the counted ones. */
    uint64_t top = UINT64_C(1) << (8 * CLAMP(domain->mr_key_size, 1, sizeof(top)) - 1);

    /* The window must not take the locked memory that messages cannot do without. */
    if (!endpoint->exposed &&
        (!endpoint->limits.pins ||
         locked_memory_check(bytes + locked_memory_needed(endpoint->ranks)) == 0))
        register_region(endpoint, start, bytes, FI_REMOTE_READ | FI_REMOTE_WRITE,
                        top | (secret % (top - 1)), &endpoint->exposed);
    if (!endpoint->exposed)
        return false;
    remote->address = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0;
    remote->key = fi_mr_key(endpoint->exposed);
    return true;
}

void registration_close_all(struct endpoint *endpoint)
{
    close_region(&endpoint->exposed);
    for (struct transfer *transfer = endpoint->made; transfer; transfer = transfer->next_made) {
        close_region(&transfer->own_region);
        close_region(&transfer->borrowed_region);
    }
}
