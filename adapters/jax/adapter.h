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

/* Sets the communicator of all processes. */
void jax_set_world(LcalCommPtr comm);

/* Sets what XLA's splits of one colour get, by key. The array must last until the next offer. */
void jax_offer(int color, const LcalCommPtr *by_key, int count);

#endif
