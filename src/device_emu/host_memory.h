/* Ordinary memory, with a record of what is live so that a wrong pointer is refused, not freed. */
#ifndef DEVICE_EMU_HOST_MEMORY_H
#define DEVICE_EMU_HOST_MEMORY_H

#include <stddef.h>

/* Aligned to a cache line. */
int host_memory_allocate(size_t bytes, void **start);
int host_memory_free(void *start);

#endif
