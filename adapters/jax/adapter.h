/* The JAX adapter answers the MPI calls that XLA makes through its embedded MPItrampoline.
 *
 *     XLA -> MPItrampoline -> liblccl_jax.so (exports.c) -> lccl._native (calls.c) -> LCCL
 *
 * It is in two parts because the trampoline loads its library whenever jaxlib is imported, and with
 * RTLD_DEEPBIND, which would give LCCL another malloc than a preloaded one. So that library only
 * forwards, and JAX shares the Python package's copy of LCCL with PyTorch. python/lccl/_jax makes
 * and owns the communicators. */
#ifndef JAX_ADAPTER_H
#define JAX_ADAPTER_H

#include <lcal_types.h>
#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t abi_handle;

/* MPI's counts are ints, but XLA's casts keep a 32nd bit, which doubles the longest message. */
typedef uint32_t abi_count;

enum { ABI_MAX_TEXT = 1024 };

enum abi_constant {
#define CONSTANT(name) ABI_##name,
#include "symbols.def"
};

struct abi_calls {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define SERVED(name, parameters, arguments) int(*name) parameters;
#include "symbols.def"
};

/* Has the forwarding library pass its calls here. Gives false unless it is loaded from `path`. */
bool jax_attach(const char *path);

/* ---- A member is one device's place in a group, and is what XLA holds as an MPI communicator. It
 * gets its LCCL communicator later, once the peers have come. XLA never lets go of one. ---- */

struct member {
    int rank;
    int size;
    bool is_known_to_xla; /* it has had its first call, which only makes XLA ask for it */
    _Atomic bool is_settled;
    LcalCommPtr comm; /* null if it could not be made */
    char failure[ABI_MAX_TEXT];
};

/* Null if there is no memory. */
struct member *member_make(int rank, int size);

/* Gives it its communicator, or else the reason why it has none. */
void member_settle(struct member *member, LcalCommPtr comm, const char *failure);

/* Waits until it is settled. */
LcalCommPtr member_await(struct member *member);

/* Sets this process's place among all. */
void jax_set_world(int rank, int size);

/* Sets what XLA's splits of one colour get, by key. The array must last until the next offer. */
void jax_offer(int color, struct member *const *by_key, int count);

#endif
