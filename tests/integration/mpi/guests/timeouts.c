/* No test can wait for hours, so this preload shows the timeouts that LCCL is given. */
#include <dlfcn.h>
#include <lcal_ext.h>
#include <stdio.h>

int LcalCommSetTimeout(LcalCommPtr comm, double seconds)
{
    void *lccl = dlopen("liblcal.so.0", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(LcalCommSetTimeout) *set = dlsym(lccl, "LcalCommSetTimeout");

    printf("a call may wait for %d years\n", (int)(seconds / (365 * 24 * 3600)));
    return set(comm, seconds);
}
