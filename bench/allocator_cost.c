/* Times the freeing of many small blocks of device memory in mixed order, and measures how much
 * memory stays resident once many larger ones are freed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "acl/acl.h"
#include "harness/timing.h"

enum { ROUNDS = 9, FEW = 10000, MANY = 100000, SMALL_BYTES = 256 };
enum { LARGE_COUNT = 16000, LARGE_BYTES = 64 << 10 };

static void *blocks[MANY];

static void allocate(int count, size_t bytes)
{
    for (int index = 0; index < count; index++)
        fail_on_error(aclrtMalloc(&blocks[index], bytes, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
}

static void free_in_mixed_order(int count)
{
    for (unsigned seed = 1; count; count--) {
        int index = rand_r(&seed) % count;

        fail_on_error(aclrtFree(blocks[index]), "aclrtFree");
        blocks[index] = blocks[count - 1];
    }
}

static double median_cpu_milliseconds(int count)
{
    double times[ROUNDS];

    for (int round = 0; round < ROUNDS; round++) {
        clock_t began = clock();

        allocate(count, SMALL_BYTES);
        free_in_mixed_order(count);
        times[round] = (double)(clock() - began) * 1000 / CLOCKS_PER_SEC;
    }
    return timing_median(times, ROUNDS);
}

static double resident_mebibytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[256];

    if (!file || !fgets(line, sizeof(line), file))
        fail(EXIT_FAILURE, "cannot read /proc/self/statm");
    fclose(file);
    return strtod(line + strcspn(line, " "), NULL) * getpagesize() / (1 << 20);
}

static void measure_return(void)
{
    double before = resident_mebibytes();

    allocate(LARGE_COUNT, LARGE_BYTES);
    for (int index = 0; index < LARGE_COUNT; index++)
        memset(blocks[index], 1, LARGE_BYTES);

    double filled = resident_mebibytes();
    free_in_mixed_order(LARGE_COUNT);
    printf("%d blocks of %d KiB: %.1f MiB resident before, %.1f when written, %.1f once freed\n",
           LARGE_COUNT, LARGE_BYTES >> 10, before, filled, resident_mebibytes());
}

int main(void)
{
    measure_return();

    double few = median_cpu_milliseconds(FEW);
    double many = median_cpu_milliseconds(MANY);
    printf("Blocks of %d B, allocated and freed in mixed order: %d in %.2f ms of CPU, %d in %.2f, "
           "%.1f times as long\n",
           SMALL_BYTES, FEW, few, MANY, many, many / few);
    return 0;
}
