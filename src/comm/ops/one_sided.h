/* This module runs puts, gets and waits for signals as operations. A put ends only when its data
 * and its signal have arrived, so the order of a stream is all the ordering that they need. The
 * arguments are checked already, and without a stream the call has finished on return. */
#ifndef COMM_OPS_ONE_SIDED_H
#define COMM_OPS_ONE_SIDED_H

#include <string.h>

#include "comm/ops/op.h"
#include "lcal_shmem.h"

struct signal_wait {
    const _Atomic uint64_t *signal;
    size_t offset; /* in the window */
    uint64_t value;
    LcalCompare compare;
};

int one_sided_access(struct op_driver *driver, const struct access *access, struct stream *stream);
int one_sided_wait(struct op_driver *driver, const struct signal_wait *wait, struct stream *stream);

static inline const char *one_sided_title(const struct access *access)
{
    return access->reads ? "Get" : access->signals ? "PutSignal" : "Put";
}

void one_sided_copy(char *to, const char *from, size_t bytes);

/* All of an access to a window that is mapped here. */
static inline void one_sided_run_mapped(const struct transport *transport,
                                        const struct access *access, char *window)
{
    char *to = access->reads ? access->local : window + access->offset;
    const char *from = access->reads ? window + access->offset : access->local;

    /* Calls take effect in order. Only a get needs the dear fence, which keeps its loads behind the
     * stores of an earlier put. */
    if (access->reads)
        atomic_thread_fence(memory_order_seq_cst);
    else
        atomic_thread_fence(memory_order_release);
    if (access->bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (access->bytes)
        one_sided_copy(to, from, access->bytes);
    if (access->signals)
        signal_update((_Atomic uint64_t *)(window + access->signal_offset), access->value,
                      access->adds);
    if (!access->reads)
        transport_announce(transport, access->peer);
}

#endif
