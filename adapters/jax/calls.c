/* XLA's MPI calls, on LCCL. They come from any of its threads, and run on the null stream. */
#include <complex.h>
#include <dlfcn.h>
#include <lcal_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adapter.h"

#define UNUSED __attribute__((unused))

static struct member world = {.is_settled = true,
                              .failure = "XLA made a call on all of MPI's world"};

static struct offer {
    int color;
    struct member *const *by_key;
    int count;
} offer;

/* ---- Errors ---- */

#define UNKNOWN_GROUP                                                                              \
    "XLA uses a group of devices that LCCL did not find in the compiled program; run this JAX "    \
    "without lccl-run"

static struct member outsider = {-1, 0, true, true, .failure = UNKNOWN_GROUP};

static _Thread_local char last_error[ABI_MAX_TEXT];

static int fail(const char *cause)
{
    snprintf(last_error, sizeof(last_error), "LCCL: %s", cause);
    return ABI_ERR_OTHER;
}

static struct member *member_of(abi_handle comm)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the ABI's handles are integers */
    return comm == ABI_COMM_WORLD ? &world : comm == ABI_COMM_NULL ? &outsider : (void *)comm;
}

static int outcome(int code, abi_handle comm)
{
    if (code == LCAL_SUCCESS)
        return ABI_SUCCESS;
    return fail(member_of(comm)->comm ? LcalGetLastError() : member_of(comm)->failure);
}

static int serve_Error_string(int code UNUSED, char *text, int *length)
{
    *length = snprintf(text, ABI_MAX_TEXT, "%s", last_error);
    return ABI_SUCCESS;
}

/* ---- Life and communicators ---- */

static LcalCommPtr comm_of(abi_handle comm)
{
    return member_await(member_of(comm));
}

static int serve_Init_thread(int *argc UNUSED, char ***argv UNUSED, int required UNUSED,
                             int *provided)
{
    *provided = ABI_THREAD_MULTIPLE;
    return ABI_SUCCESS;
}

static int serve_Finalize(void)
{
    return ABI_SUCCESS;
}

/* XLA splits only on a thread that gets a yes, and any thread may call LCCL. */
static int serve_Is_thread_main(int *flag)
{
    *flag = true;
    return ABI_SUCCESS;
}

/* XLA ignores a failure here, so the part's calls fail too. */
static int serve_Comm_split(abi_handle comm UNUSED, int color, int key, abi_handle *part)
{
    if (color == offer.color && key >= 0 && key < offer.count && offer.by_key[key]) {
        *part = (abi_handle)offer.by_key[key];
        return ABI_SUCCESS;
    }
    *part = ABI_COMM_NULL;
    fprintf(stderr, "LCCL: %s\n", UNKNOWN_GROUP);
    return fail(UNKNOWN_GROUP);
}

static int serve_Comm_free(abi_handle *comm)
{
    *comm = ABI_COMM_NULL;
    return ABI_SUCCESS;
}

static int serve_Comm_rank(abi_handle comm, int *rank)
{
    *rank = member_of(comm)->rank;
    return comm == ABI_COMM_NULL ? fail(UNKNOWN_GROUP) : ABI_SUCCESS;
}

static int serve_Comm_size(abi_handle comm, int *size)
{
    *size = member_of(comm)->size;
    return comm == ABI_COMM_NULL ? fail(UNKNOWN_GROUP) : ABI_SUCCESS;
}

/* ---- Types and operators. LCCL refuses the reserved values that others get. ---- */

/* A complex number is two reals. */
struct elements {
    HcclDataType type;
    int64_t count;
};

static bool is_complex(abi_handle type)
{
    return type == ABI_C_COMPLEX || type == ABI_C_DOUBLE_COMPLEX;
}

static struct elements elements_of(abi_handle type, abi_count count)
{
    static const struct {
        abi_handle abi;
        HcclDataType ours;
    } types[] = {
        {ABI_FLOAT, HCCL_DATA_TYPE_FP32},
        {ABI_BYTE, HCCL_DATA_TYPE_UINT8},
        {ABI_DOUBLE, HCCL_DATA_TYPE_FP64},
        {ABI_INT8_T, HCCL_DATA_TYPE_INT8},
        {ABI_INT16_T, HCCL_DATA_TYPE_INT16},
        {ABI_INT32_T, HCCL_DATA_TYPE_INT32},
        {ABI_INT64_T, HCCL_DATA_TYPE_INT64},
        {ABI_UINT8_T, HCCL_DATA_TYPE_UINT8},
        {ABI_UINT16_T, HCCL_DATA_TYPE_UINT16},
        {ABI_UINT32_T, HCCL_DATA_TYPE_UINT32},
        {ABI_UINT64_T, HCCL_DATA_TYPE_UINT64},
        {ABI_C_COMPLEX, HCCL_DATA_TYPE_FP32},
        {ABI_C_DOUBLE_COMPLEX, HCCL_DATA_TYPE_FP64},
    };

    for (size_t i = 0; i < sizeof(types) / sizeof(*types); i++)
        if (types[i].abi == type)
            return (struct elements){types[i].ours, (int64_t)count * (is_complex(type) ? 2 : 1)};
    return (struct elements){HCCL_DATA_TYPE_RESERVED, count};
}

static HcclReduceOp operator_of(abi_handle op)
{
    switch (op) {
    case ABI_SUM:
        return HCCL_REDUCE_SUM;
    case ABI_PROD:
        return HCCL_REDUCE_PROD;
    case ABI_MAX:
        return HCCL_REDUCE_MAX;
    case ABI_MIN:
        return HCCL_REDUCE_MIN;
    default:
        return HCCL_REDUCE_RESERVED;
    }
}

/* ---- Collectives ---- */

typedef int exchange_function(void *send, void *recv, int64_t count, HcclDataType type,
                              LcalCommPtr comm, aclrtStream stream);

static void multiply(void *product, const void *factor, abi_count count, abi_handle type)
{
    for (size_t i = 0; i < count; i++) {
        if (type == ABI_C_COMPLEX)
            ((float complex *)product)[i] *= ((const float complex *)factor)[i];
        else
            ((double complex *)product)[i] *= ((const double complex *)factor)[i];
    }
}

/* LCCL has no complex product, so `exchange` brings every rank's factors, to be multiplied here. */
static int complex_product(exchange_function *exchange, void *send, void *recv, abi_count count,
                           abi_handle type, abi_handle comm)
{
    struct elements block = elements_of(type, count);
    size_t bytes = block.count * (type == ABI_C_COMPLEX ? sizeof(float) : sizeof(double));
    int size = member_of(comm)->size;

    if (!comm_of(comm))
        return fail(member_of(comm)->failure);
    if (count == 0)
        return ABI_SUCCESS;

    char *factors = malloc(bytes * size);
    if (!factors) {
        LcalCommAbort(comm_of(comm));
        return fail("out of memory for the factors of a complex product");
    }

    int code = outcome(exchange(send, factors, block.count, block.type, comm_of(comm), NULL), comm);
    if (!code) {
        memcpy(recv, factors, bytes);
        for (int rank = 1; rank < size; rank++)
            multiply(recv, factors + rank * bytes, count, type);
    }
    free(factors);
    return code;
}

static int serve_Allreduce(void *send, void *recv, abi_count count, abi_handle type, abi_handle op,
                           abi_handle comm)
{
    struct elements all = elements_of(type, count);

    if (is_complex(type) && op == ABI_PROD)
        return complex_product(LcclAllGather, send, recv, count, type, comm);
    return outcome(
        LcclAllReduce(send, recv, all.count, all.type, operator_of(op), comm_of(comm), NULL), comm);
}

/* XLA's blocks are equal. */
static int serve_Reduce_scatter(void *send, void *recv, const abi_count *counts, abi_handle type,
                                abi_handle op, abi_handle comm)
{
    if (comm == ABI_COMM_NULL) /* it has no ranks, and so no counts */
        return fail(UNKNOWN_GROUP);
    if (is_complex(type) && op == ABI_PROD)
        return complex_product(LcclAlltoAll, send, recv, counts[0], type, comm);

    struct elements block = elements_of(type, counts[0]);
    int code = LcclReduceScatter(send, recv, block.count, block.type, operator_of(op),
                                 comm_of(comm), NULL);
    return outcome(code, comm);
}

static int serve_Allgather(void *send, abi_count send_count, abi_handle send_type, void *recv,
                           abi_count recv_count UNUSED, abi_handle recv_type UNUSED,
                           abi_handle comm)
{
    struct elements block = elements_of(send_type, send_count);

    if (!member_of(comm)->is_known_to_xla) {
        member_of(comm)->is_known_to_xla = true;
        return ABI_SUCCESS;
    }
    return outcome(LcclAllGather(send, recv, block.count, block.type, comm_of(comm), NULL), comm);
}

/* ---- Sends and receives ----
 *
 * XLA posts a few on one thread, and at once waits for them all. So they make one group of LCCL's,
 * which the first wait runs. */

static _Thread_local bool in_group;

typedef int transfer_function(void *buffer, int64_t count, HcclDataType type, int peer, int tag,
                              LcalCommPtr comm, aclrtStream stream);

static int end_group(void)
{
    if (!in_group)
        return LCAL_SUCCESS;
    in_group = false;
    return LcclGroupEnd();
}

static int post(transfer_function *transfer, void *buffer, struct elements message, int peer,
                int tag, abi_handle comm)
{
    if (!in_group)
        LcclGroupStart();
    in_group = true;

    int code = outcome(
        transfer(buffer, message.count, message.type, peer, tag, comm_of(comm), NULL), comm);
    if (code) /* no wait will follow */
        end_group();
    return code;
}

static int serve_Isend(void *send, abi_count count, abi_handle type, int target, int tag,
                       abi_handle comm, abi_handle *request)
{
    *request = ABI_REQUEST_NULL;
    return post(LcclSend, send, elements_of(type, count), target, tag, comm);
}

static int serve_Irecv(void *recv, abi_count count, abi_handle type, int source, int tag,
                       abi_handle comm, abi_handle *request)
{
    *request = ABI_REQUEST_NULL;
    return post(LcclRecv, recv, elements_of(type, count), source, tag, comm);
}

static int serve_Wait(abi_handle *request UNUSED, void *status UNUSED)
{
    return end_group() ? fail(LcalGetLastError()) : ABI_SUCCESS;
}

static int serve_Sendrecv(void *send, abi_count send_count, abi_handle send_type, int target,
                          int send_tag, void *recv, abi_count recv_count, abi_handle recv_type,
                          int source, int recv_tag, abi_handle comm, void *status)
{
    return post(LcclRecv, recv, elements_of(recv_type, recv_count), source, recv_tag, comm)
               ?: post(LcclSend, send, elements_of(send_type, send_count), target, send_tag, comm)
               ?: serve_Wait(NULL, status);
}

/* ---- For the Python package ---- */

bool jax_attach(const char *path)
{
    static const struct abi_calls calls = {
#define SERVED(name, parameters, arguments) serve_##name,
#include "symbols.def"
    };
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const struct abi_calls **forward_to = library ? dlsym(library, "lccl_jax_calls") : NULL;

    if (forward_to)
        *forward_to = &calls;
    return forward_to;
}

void jax_set_world(int rank, int size)
{
    world.rank = rank;
    world.size = size;
}

void jax_offer(int color, struct member *const *by_key, int count)
{
    offer = (struct offer){color, by_key, count};
}
