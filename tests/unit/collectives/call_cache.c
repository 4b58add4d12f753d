/* Calls that programs make in turn must not evict each other from the call cache. */
#include <criterion/criterion.h>

#include "collectives/exec/call_cache.h"

TestSuite(call_cache, .timeout = 60);

Test(call_cache, a_broadcast_from_each_root_has_a_place_of_its_own)
{
    bool taken[1 << CALL_CACHE_BITS] = {0};

    for (int root = 0; root < ROOT_CACHE; root++) {
        struct call call = call_make(BROADCAST, 2, HCCL_DATA_TYPE_FP32, 0, root);
        size_t index = call_cache_index(&call);

        cr_assert_not(taken[index], "root %d evicts another", root);
        taken[index] = true;
    }
}
