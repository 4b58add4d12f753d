/* Asking MPI about a handle takes a good part of a small collective's time. So the adapter keeps
 * tables of its own, which this header indexes. */
#ifndef ADAPTERS_MPI_HANDLES_H
#define ADAPTERS_MPI_HANDLES_H

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define HIDDEN __attribute__((visibility("hidden")))

enum { HANDLE_SLOTS = 256 };

/* A handle is a pointer in some MPIs, and an integer in others. */
INLINE unsigned handle_slot(uintptr_t handle)
{
    return (uint8_t)(handle * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

#endif
