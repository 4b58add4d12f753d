#include <stdio.h>
#include <stdlib.h>

#include "support/faults.h"

TestSuite(survive_a_kill, .timeout = TEST_SECONDS);

Test(survive_a_kill, training_survives_a_kill_on_shm_and_the_fabric)
{
    static const char *const backends[] = {"window", "fabric"};

    setenv("LCCL_SOCKET_IFNAME", "lo", true);
    setenv("PROGRAM", SURVIVE_A_KILL, true);
    for (int i = 0; i < COUNT_OF(backends); i++) {
        char output[4096] = "";

        setenv("LCCL_BACKEND", backends[i], true);
        FILE *program = popen("exec timeout 100 \"$PROGRAM\"", "r");
        cr_assert(program && fread(output, 1, sizeof(output) - 1, program) > 0);
        cr_assert_eq(pclose(program), 0, "%s", output);
        cr_assert(strstr(output, "rank 0 (host"), "%s", output);
        for (int rank = 1; rank < 4; rank++) {
            char line[80];

            snprintf(line, sizeof(line), "old rank %d is rank %d of 3: y = 3.000 x + 2.000", rank,
                     rank - 1);
            cr_assert(strstr(output, line), "%s", output);
        }
    }
}
