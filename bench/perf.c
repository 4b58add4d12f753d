/* Every *_perf program: the build names its collective. */
#include "harness/harness.h"

int main(int argc, char **argv)
{
    return harness_main(argc, argv, BENCH_COLLECTIVE);
}
