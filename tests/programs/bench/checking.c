#include <stdio.h>

#include "support/port.h"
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
    static const char *const launchers[][3] = {
        {"SLURM_STEP_ID=0 SLURM_NTASKS", "SLURM_PROCID", "4 ranks (srun)"},
        {"WORLD_SIZE", "RANK", "4 ranks (torchrun)"}};

    for (int i = 0; i < 2; i++) {
        char *output = shell_run(0,
                                 "export %s=2; run() { env %s=$1 all_reduce_perf -g 2 -e 64" BRIEFLY
                                 "; }; run 1 & run 0 && wait $!",
                                 launchers[i][0], launchers[i][1]);

        assert_says(output, launchers[i][2]);
    }
}

Test(checking, processes_of_mpirun_can_have_several_ranks_each)
{
    char *output = shell_run(0, "%s -np 2 all_reduce_perf -g 3 -e 64" BRIEFLY, shell_mpirun());

    assert_says(output, "6 ranks (mpirun)");
    assert_says(output, "Out of bounds values : 0 OK");
}

Test(checking, a_batch_script_without_srun_runs_alone)
{
    assert_says(shell_run(0, "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 all_reduce_perf -e 8"),
                "1 rank (threads)");
}

Test(checking, a_step_whose_hosts_cannot_meet_is_refused_at_once)
{
    assert_says(shell_run(2, "SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=2 SLURM_PROCID=0 SLURM_NTASKS=4 "
                             "all_reduce_perf"),
                "set LCAL_COMM_ID");
}

static char *run_compressed(int status, const char *settings, const char *flags)
{
    return shell_run(status,
                     "export WORLD_SIZE=2 LCAL_COMM_ID=127.0.0.1:%d LCCL_SECRET=ours %s; "
                     "run() { RANK=$1 LCCL_HOSTID=$1 spoilt_perf -g 2 --place out %s" BRIEFLY
                     "; }; run 1 & run 0; status=$?; wait; exit $status",
                     port_reserve(), settings, flags);
}

Test(checking, compressed_results_pass_within_their_bound_and_fail_beyond_it)
{
    char *output = run_compressed(0, "LCCL_COMPRESS=int8",
                                  "--collective allreduce,reducescatter,reduce "
                                  "-d half,bfloat16,float -o sum,avg --sizes 8,64K");

    assert_says(output, "sums are compressed to int8");
    assert_says(output, "Out of bounds values : 0 OK");
    assert_says(run_compressed(1, "LCCL_COMPRESS=int8 SPOIL=much", "--sizes 64K"),
                "Out of bounds values : 2 FAILED");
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
