#include "lcal_ext.h"
#include "support/shell.h"

SHELL_SUITE(tuning);

#define TUNE " --write-tuning tuned --sizes 8,4K" BRIEFLY

Test(tuning, every_algorithm_is_timed)
{
    char *output = shell_run(0, "LCCL_COMPRESS=int8 all_reduce_perf -t 2" TUNE "| grep ' gap$'");

    cr_assert(LcalGetAlgorithmName("allreduce", 0));
    for (int i = 0; LcalGetAlgorithmName("allreduce", i); i++)
        assert_says(output, LcalGetAlgorithmName("allreduce", i));
}

Test(tuning, the_library_follows_the_file_that_is_written)
{
    shell_run(0, "all_reduce_perf -t 2" TUNE);
    shell_run(0, "sed -i 's/^allreduce 0 .*/allreduce 0 tree/' tuned");
    shell_run(0, "LCCL_TUNING_FILE=tuned all_reduce_perf -t 2 -e 8 --show-algorithm" BRIEFLY
                 "| grep ' tree '");
}

Test(tuning, only_the_collectives_own_rules_are_replaced)
{
    shell_run(0, "all_reduce_perf -t 2" TUNE);
    shell_run(0, "printf '# mine\\r\\nallreduce 1G ring\\r\\nbroadcast 0 tree # kept' >>tuned");
    shell_run(0, "all_reduce_perf -t 2" TUNE);
    cr_assert_str_eq(shell_run(0, "grep -v -e '^shape ' -e '^allreduce [04]' tuned"),
                     "lccl-tuning 1\n# mine\r\nbroadcast 0 tree # kept\n");
    cr_assert_str_eq(shell_run(0, "grep -c '^allreduce 0 ' tuned; ls"), "1\ntuned\n");
}

Test(tuning, a_file_of_another_shape_is_left_alone)
{
    char *output;

    shell_run(0, "all_reduce_perf -t 2" TUNE "&& cp tuned before");
    output = shell_run(1, "broadcast_perf -t 3" TUNE);
    assert_says(output, "is for the shape");
    shell_run(0, "cmp tuned before");
}

Test(tuning, a_file_of_another_kind_is_left_alone)
{
    shell_run(1, "echo notes >tuned; all_reduce_perf -t 2" TUNE);
    cr_assert_str_eq(shell_run(0, "cat tuned"), "notes\n");
}

Test(tuning, wrong_values_write_no_file)
{
    shell_run(1, "SPOIL=output spoilt_perf -t 2" TUNE);
    cr_assert_str_eq(shell_run(0, "ls"), "");
}
