/* Uses the library as a language binding does: through dlopen alone. */
#include <dlfcn.h>
#include <lcal_api.h>
#include <stdio.h>

#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

int main(void)
{
    void *library = dlopen("liblcal.so", RTLD_NOW);
    int32_t devices[2] = {0, 1};
    int32_t values[2] = {3, 4};
    LcalCommPtr comms[2];

    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int failed = CALL(LcalCommInitAll, 2, devices, comms);
    for (int rank = 0; rank < 2 && !failed; rank++)
        failed = CALL(LcclAllReduce, &values[rank], &values[rank], 1, HCCL_DATA_TYPE_INT32,
                      HCCL_REDUCE_SUM, comms[rank], NULL);
    for (int rank = 0; rank < 2 && !failed; rank++)
        failed = CALL(LcclCommDestroy, comms[rank]);
    return failed || dlclose(library) || values[0] != 7 || values[1] != 7;
}
