/* This header gets unguessable bytes from the kernel, for secrets and ids. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <unistd.h>

#include "base/error.h"

/* At most 256 bytes. */
static inline int random_fill(void *start, size_t bytes)
{
    if (getentropy(start, bytes) < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot get random bytes");
    return 0;
}

#endif
