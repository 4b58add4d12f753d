/* This module allocates host memory (aclrtMallocHost), and refuses to free a wrong pointer. */
#ifndef DEVICE_EMU_HOST_MEMORY_H
#define DEVICE_EMU_HOST_MEMORY_H

#include <stddef.h>

/* Aligned to a cache line. */
int host_memory_allocate(size_t bytes, void **start);

/* Takes it off the record; the caller then passes it to free. */
int host_memory_retire(void *start);

#endif
