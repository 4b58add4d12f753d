/* Symmetric memory: check the arguments, then copy at once or submit a task. */
#include "api/buffers.h"
#include "api/p2p.h"
#include "comm/ops/one_sided.h"

/* A longer copy runs as a task, so that an abort from another thread can stop it and wait. */
#define MAX_DIRECT_COPY (64 * KIB)

/* ---- Checks ---- */

INLINE int find_offset(const struct comm *comm, const void *start, size_t bytes, const char *name,
                       size_t *offset)
{
    size_t heap_bytes = comm->settings.window_bytes;

    *offset = (uintptr_t)start - (uintptr_t)comm->window;
    if (*offset >= heap_bytes || bytes > heap_bytes - *offset)
        return REFUSE("%s (%zu bytes at %p) is outside this communicator's symmetric heap (%zu "
                      "bytes at %p); use memory from LcalSymMalloc",
                      name, bytes, start, heap_bytes, (void *)comm->window);
    return 0;
}

INLINE int find_signal(const struct comm *comm, const uint64_t *signal, size_t *offset)
{
    TRY(find_offset(comm, signal, sizeof(*signal), "the signal", offset));
    if (*offset % sizeof(*signal))
        return REFUSE("the signal %p is not aligned to 8 bytes", (const void *)signal);
    return 0;
}

static __attribute__((cold)) int name_call(int code, const char *title)
{
    return error_set(code, "%s: %s", title, error_text());
}

/* ---- The heap ---- */

int LcalSymMalloc(LcalCommPtr handle, size_t bytes, void **symmetric)
{
    struct comm *comm;
    struct stream *stream;

    TRY(require(symmetric, "the place for the address"));
    *symmetric = NULL;
    TRY(comm_find(handle, &comm));
    TRY(comm_find_stream(comm, NULL, &stream));
    return symmetric_allocate(&comm->symmetric, bytes, stream, symmetric);
}

int LcalSymFree(LcalCommPtr handle, void *symmetric)
{
    struct comm *comm;
    struct stream *stream;

    TRY(comm_find(handle, &comm));
    TRY(comm_find_stream(comm, NULL, &stream));
    if (group_uses(symmetric, symmetric_block_bytes(&comm->symmetric, symmetric)))
        return REFUSE("SymFree: a call in the open group uses %p; free it after LcclGroupEnd",
                      symmetric);
    return symmetric_free(&comm->symmetric, symmetric, stream);
}

int LcalSymPtr(LcalCommPtr handle, void *symmetric, int peer, void **mapped)
{
    struct comm *comm;
    size_t offset;

    TRY(require(mapped, "the place for the address"));
    *mapped = NULL;
    TRY(comm_find(handle, &comm));
    TRY(check_rank(comm, "peer", peer));
    TRY(find_offset(comm, symmetric, 1, "the address", &offset));

    char *window = transport_window(&comm->transport, peer);
    *mapped = window ? window + offset : NULL;
    return 0;
}

/* ---- Transfers and signals ---- */

struct arguments {
    struct access access; /* its offsets and length are yet to be worked out */
    const void *remote;
    int64_t bytes;
    const uint64_t *signal;
    LcalSignalOp op;
};

/* The first ranks' windows are at hand. */
INLINE char *window_of(const struct comm *comm, int peer)
{
    return peer < LCAL_MAX_RANK_SIZE ? (char *)comm->args.peerMems[peer]
                                     : transport_window(&comm->transport, peer);
}

INLINE int check_data(const struct comm *comm, struct arguments *given)
{
    struct access *access = &given->access;
    uintptr_t window = (uintptr_t)window_of(comm, access->peer);
    uintptr_t local = (uintptr_t)access->local;

    if (given->bytes < 0)
        return REFUSE("bytes is %" PRId64 "; it cannot be negative", given->bytes);
    access->bytes = given->bytes;
    TRY(find_offset(comm, given->remote, access->bytes, access->reads ? "src" : "dst",
                    &access->offset));
    TRY(check_buffer(access->local, access->reads ? "dst" : "src", access->bytes,
                     HCCL_DATA_TYPE_UINT8));
    if (window && local != window + access->offset &&
        ranges_overlap(local, access->bytes, window + access->offset, access->bytes))
        return REFUSE("src and dst overlap");
    return 0;
}

INLINE int check_access(const struct comm *comm, struct arguments *given)
{
    struct access *access = &given->access;

    TRY(check_rank(comm, "peer", access->peer));
    if (given->bytes)
        TRY(check_data(comm, given));
    if (!access->signals)
        return 0;
    if (given->op != LCAL_SIGNAL_SET && given->op != LCAL_SIGNAL_ADD)
        return REFUSE("op is %d; use LCAL_SIGNAL_SET or LCAL_SIGNAL_ADD", (int)given->op);
    access->adds = given->op == LCAL_SIGNAL_ADD;
    TRY(find_signal(comm, given->signal, &access->signal_offset));
    if (ranges_overlap(access->offset, access->bytes, access->signal_offset, sizeof(uint64_t)))
        return REFUSE("the signal lies within dst, so it would be seen before the data");
    return 0;
}

INLINE int submit(struct arguments given, LcalCommPtr handle, aclrtStream stream_handle)
{
    struct comm *comm;
    struct stream *stream;
    int code = comm_find(handle, &comm);

    if (!code)
        code = check_access(comm, &given);
    if (!code)
        code = comm_find_stream(comm, stream_handle, &stream);
    if (code)
        return name_call(code, one_sided_title(&given.access));

    char *window = window_of(comm, given.access.peer);
    if (stream || !window || given.access.bytes > MAX_DIRECT_COPY || comm->timeline ||
        control_failed(&comm->control)) {
        struct access copy = given.access; /* so that the original can stay in registers */

        return one_sided_access(&comm->driver, &copy, stream);
    }
    one_sided_run_mapped(&comm->transport, &given.access, window);
    return 0;
}

int LcclPut(void *dst, const void *src, int64_t bytes, int peer, LcalCommPtr comm,
            aclrtStream stream)
{
    return submit((struct arguments){{(char *)src, .peer = peer}, dst, bytes}, comm, stream);
}

int LcclGet(void *dst, const void *src, int64_t bytes, int peer, LcalCommPtr comm,
            aclrtStream stream)
{
    return submit((struct arguments){{dst, .peer = peer, .reads = true}, src, bytes}, comm, stream);
}

int LcclPutSignal(void *dst, const void *src, int64_t bytes, uint64_t *signal, uint64_t value,
                  LcalSignalOp op, int peer, LcalCommPtr comm, aclrtStream stream)
{
    struct access access = {(char *)src, .peer = peer, .signals = true, .value = value};

    return submit((struct arguments){access, dst, bytes, signal, op}, comm, stream);
}

int LcclWaitSignal(uint64_t *signal, LcalCompare compare, uint64_t value, LcalCommPtr handle,
                   aclrtStream stream_handle)
{
    struct comm *comm;
    struct stream *stream;
    size_t offset;
    int code = comm_find(handle, &comm) ?: find_signal(comm, signal, &offset);

    if (!code && (unsigned)compare > LCAL_CMP_LE)
        code = REFUSE("compare is %d, which is no LcalCompare", (int)compare);
    if (!code)
        code = comm_find_stream(comm, stream_handle, &stream);
    if (code)
        return name_call(code, "WaitSignal");
    struct signal_wait wait = {(_Atomic uint64_t *)signal, offset, value, compare};
    return one_sided_wait(&comm->driver, &wait, stream);
}

/* A put ends only once it has arrived, so a stream needs nothing queued. The fence keeps this
 * thread's later loads from passing its stores to a mapped window. */
int LcclQuiet(LcalCommPtr handle, aclrtStream stream_handle)
{
    struct comm *comm;
    struct stream *stream;
    int code = comm_find(handle, &comm) ?: comm_find_stream(comm, stream_handle, &stream);

    if (code)
        return name_call(code, "Quiet");
    atomic_thread_fence(memory_order_seq_cst);
    return stream ? 0 : op_driver_report(&comm->driver, "Quiet");
}
