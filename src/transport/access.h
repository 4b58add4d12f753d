/* An access is a put or a get on a peer's window, perhaps followed by a signal. */
#ifndef TRANSPORT_ACCESS_H
#define TRANSPORT_ACCESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct access {
    /* What has yet to move. */
    char *local;
    size_t offset;
    size_t bytes;

    int peer;
    bool reads;
    bool signals;
    bool adds;
    bool is_copying; /* the fabric's, like the last two */
    size_t signal_offset;
    uint64_t value;

    /* Zero to begin. */
    struct transfer *piece;
    uint64_t ticket;
};

static inline void access_pass(struct access *access, size_t bytes)
{
    access->local += bytes;
    access->offset += bytes;
    access->bytes -= bytes;
}

/* Released, with the data before it, to the acquire in signal_wait_is_over. */
static inline void signal_update(_Atomic uint64_t *signal, uint64_t value, bool adds)
{
    if (adds)
        atomic_fetch_add_explicit(signal, value, memory_order_release);
    else
        atomic_store_explicit(signal, value, memory_order_release);
}

#endif
