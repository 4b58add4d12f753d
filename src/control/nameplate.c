#include "control/nameplate.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"

void *nameplate_make(enum nameplate_kind kind, uint64_t value, int rank, int size)
{
    char name[64];

    snprintf(name, sizeof(name), NAMEPLATE, kind, (unsigned long long)value, rank, size, getpid());

    int file = descriptor_own(memfd_create(name, MFD_CLOEXEC));
    void *mapping = file < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file, 0);
    descriptor_close(&file);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void nameplate_remove(void *nameplate)
{
    if (nameplate)
        munmap(nameplate, 1);
}
