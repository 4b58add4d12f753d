#include <stdio.h>

#include "support/shell.h"

SHELL_SUITE(checking);

static void assert_passes(const char *launcher, const char *flags)
{
    char *output = shell_run(0, "%s all_reduce_perf --collective all %s" BRIEFLY, launcher, flags);

    assert_says(output, "Out of bounds values : 0 OK");
}

Test(checking, every_type_and_operator_passes)
{
    assert_passes("", "-t 3 -d all -o all --sizes 20K");
}

Test(checking, narrow_types_stay_exact_on_many_ranks)
{
    assert_passes("", "-t 19 -d int8,half,bfloat16 -o sum,prod,avg --sizes 3K --place out");
}

Test(checking, device_memory_passes_on_a_stream)
{
    assert_passes("", "-t 2 --memory device --stream --sizes 8,300K");
}

Test(checking, mpi_agrees_with_the_reference)
{
    char launcher[512];

    snprintf(launcher, sizeof(launcher), "%s -np 3", shell_mpirun());
    assert_passes(launcher, "--compare-mpi -d int8,uint32,double -o all --sizes 20K");
}

Test(checking, ranks_meet_by_the_variables_of_slurm_and_torchrun)
{
    static const char *const launchers[][3] = {{"SLURM_NTASKS", "SLURM_PROCID", "2 ranks (srun)"},
                                               {"WORLD_SIZE", "RANK", "2 ranks (torchrun)"}};

    for (int i = 0; i < 2; i++) {
        char *output = shell_run(0,
                                 "export %s=2; run() { env %s=$1 all_reduce_perf -e 64" BRIEFLY
                                 "; }; run 1 & run 0 && wait $!",
                                 launchers[i][0], launchers[i][1]);

        assert_says(output, launchers[i][2]);
    }
}

static void assert_caught(const char *spoil, const char *verdict)
{
    char *output = shell_run(1, "SPOIL=%s spoilt_perf -t 2 --sizes 1M --place out" BRIEFLY, spoil);

    assert_says(output, verdict);
}

Test(checking, one_wrong_element_on_one_rank_fails_the_run)
{
    assert_caught("output", "Out of bounds values : 2 FAILED"); /* the first call and the last */
}

Test(checking, an_error_that_starts_in_the_timed_calls_fails_the_run)
{
    assert_caught("later", "Out of bounds values : 1 FAILED");
}

Test(checking, a_changed_input_fails_the_run)
{
    assert_caught("input", "Out of bounds values : 2 FAILED");
}

Test(checking, a_wrong_value_fails_mpirun)
{
    char *output = shell_run(1, "SPOIL=output %s -np 2 spoilt_perf -e 8" BRIEFLY, shell_mpirun());

    assert_says(output, "FAILED");
}

Test(checking, an_unchecked_run_claims_nothing)
{
    char *output = shell_run(0, "SPOIL=output spoilt_perf -t 2 -e 8 -c 0" BRIEFLY);

    assert_says(output, "Out of bounds values : N/A");
}
