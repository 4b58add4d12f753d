/* Asks the kernel how much memory the device's heap really holds. */
#ifndef TESTS_UNIT_DEVICE_EMU_RESIDENT_H
#define TESTS_UNIT_DEVICE_EMU_RESIDENT_H

#include <sys/stat.h>

#include "device_emu/heap.h"

static inline size_t resident_bytes(void)
{
    struct stat status;

    return fstat(heap_file(), &status) ? 0 : (size_t)status.st_blocks * 512;
}

#endif
