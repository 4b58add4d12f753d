/* The library that MPItrampoline loads. It has every name of the ABI, and needs only libc. */
#include <stdio.h>
#include <stdlib.h>

#include "adapter.h"

/* As under MPI's default error handler, the program ends: few look at what a call returns. */
static _Noreturn void refuse(const char *name)
{
    fprintf(
        stderr,
        "LCCL: MPI_%s is not supported. MPITRAMPOLINE_LIB, which lccl-run sets, names a library "
        "that serves only JAX, in a Python that has the package lccl\n",
        name);
    exit(EXIT_FAILURE);
}

const struct abi_calls *lccl_jax_calls; /* set by jax_attach */

#define SERVED(name, parameters, arguments)                                                        \
    int MPIABI_##name parameters                                                                   \
    {                                                                                              \
        if (!lccl_jax_calls)                                                                       \
            refuse(#name);                                                                         \
        return lccl_jax_calls->name arguments;                                                     \
    }

#define REFUSED(name)                                                                              \
    int MPIABI_##name(void)                                                                        \
    {                                                                                              \
        refuse(#name);                                                                             \
    }

/* Some are read as ints. On the little-endian machines that jaxlib runs on, the value is the same.
 */
#define CONSTANT(name) const abi_handle MPIABI_##name = ABI_##name;

#include "symbols.def"

const int mpiabi_version_major = 2, mpiabi_version_minor = 9, mpiabi_version_patch = 0;
const int mpiwrapper_version_major = 2, mpiwrapper_version_minor = 9, mpiwrapper_version_patch = 0;

int MPIABI_Get_library_version(char *text, int *length)
{
    *length = snprintf(text, ABI_MAX_TEXT, "LCCL's adapter for JAX");
    return ABI_SUCCESS;
}

void mpiwrapper_export_fortran_constants_(void)
{
}

#define NO_SUPPORT_FOR(device)                                                                     \
    int MPIXABI_Query_##device##_support(void)                                                     \
    {                                                                                              \
        return 0;                                                                                  \
    }

NO_SUPPORT_FOR(cuda)
NO_SUPPORT_FOR(hip)
NO_SUPPORT_FOR(ze)
