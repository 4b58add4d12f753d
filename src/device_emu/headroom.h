/* This module finds how much more memory the process may touch before the kernel kills it.
 * Mapping shared memory always succeeds: a cgroup's limit, and that of vm.overcommit_memory=2,
 * strike only when a page is first used. */
#ifndef DEVICE_EMU_HEADROOM_H
#define DEVICE_EMU_HEADROOM_H

#include <stddef.h>

struct headroom {
    size_t bytes;      /* SIZE_MAX if there is no limit */
    const char *limit; /* the tightest, in words for a message; null if there is none */
};

/* Reads several files. A cgroup's limit counts only if it is below `machine_bytes`. */
struct headroom headroom_read(size_t machine_bytes);

#endif
