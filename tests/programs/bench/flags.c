#include "support/shell.h"

SHELL_SUITE(flags);

Test(flags, help_lists_flags_and_their_choices)
{
    char *output = shell_run(0, "broadcast_perf --help");

    assert_says(output, "-b, --minbytes SIZE");
    assert_says(output, "bfloat16");
}

Test(flags, a_bad_one_is_named)
{
    static const char *const cases[][2] = {
        {"--fast", "--fast"},
        {"stray", "'stray' is not a flag"},
        {"-b", "--help"},
        {"-b 8X", "--minbytes cannot be '8X'"},
        {"-b -8", "--minbytes cannot be '-8'"},
        {"-e 99999999999999999999G", "--maxbytes cannot be"},
        {"-b 2K -e 1K", "above --maxbytes"},
        {"-f 0", "--stepfactor cannot be '0'"},
        {"-i 0", "--stepbytes cannot be 0"},
        {"--sizes 8,,16", "--sizes cannot be ''"},
        {"--sizes 8 -e 16", "cannot be combined"},
        {"-d quad", "choose from int8"},
        {"-o band", "take integers"},
        {"-t 2 -r 2", "the ranks are 0 to 1"},
        {"-t 0", "--nthreads cannot be '0'"},
        {"-t 20 -g 20", "make 400 ranks in a process"},
        {"-a 4", "--average cannot be '4'"},
        {"-G some", "--cudagraph cannot be 'some'"},
        {"-n 100000 -m 100000", "calls in a round"},
        {"--memory disk", "choose from malloc, device"},
        {"-t 2 --compare-mpi", "--compare-mpi needs"},
        {"--write-tuning file -d all", "a single --datatype"},
        {"--collective sendrecv --write-tuning file", "no algorithms to tune"},
        {"--collective sendrecv --place in", "cannot be in place"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        char *output = shell_run(2, "all_reduce_perf %s", cases[i][0]);

        assert_says(output, cases[i][1]);
    }
}

Test(flags, those_of_nccl_tests_work_or_get_a_remark)
{
    char *output =
        shell_run(0, "all_reduce_perf -e 8 -t 2 -g 3 -z 1 -a 1 -m 2 -p 1 -G 1 -T 100 -N 1 "
                     "-C 1 -R 1 -y 0" BRIEFLY);

    assert_says(output, "6 ranks (threads), malloc memory, created stream");
    assert_says(output, "# -G changes nothing: there are no CUDA graphs\n");
    assert_says(output, "Out of bounds values : 0 OK");
}

Test(flags, a_split_of_nccl_tests_is_refused)
{
    assert_says(shell_run(2, "NCCL_TESTS_SPLIT_MASK=0x7 all_reduce_perf"), "not supported");
}

Test(flags, a_json_path_that_cannot_be_written_fails_before_measuring)
{
    char *output = shell_run(1, "all_reduce_perf -J missing/out.json");

    assert_says(output, "cannot write missing/out.json");
    cr_assert_null(strstr(output, "busbw"));
}

Test(flags, a_bad_setting_shows_the_librarys_message)
{
    char *output = shell_run(1, "LCCL_BACKEND=pigeon all_reduce_perf -t 2");

    assert_says(output, "LCCL_BACKEND");
}
