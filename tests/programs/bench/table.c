#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "support/shell.h"

SHELL_SUITE(table);

enum column { SIZE, COUNT, TYPE, REDOP, ROOT, TIME, ALGBW, BUSBW, WRONG, ALGO = 13, BACKEND, ALL };

/* Gives one column of the rows, with spaces between. */
static const char *column(const char *output, enum column wanted)
{
    static char text[4096];
    char *end = text;

    *end = '\0';
    for (const char *line = output; *line; line = strchr(line, '\n') + 1) {
        const char *word = line + strspn(line, " ");

        if (*line == '#')
            continue;
        for (int i = 0; i < (int)wanted; i++) {
            word += strcspn(word, " \n");
            word += strspn(word, " ");
        }
        end += sprintf(end, "%s%.*s", end > text ? " " : "", (int)strcspn(word, " \n"), word);
    }
    return text;
}

static double number(const json_t *object, const char *key)
{
    cr_assert(json_is_number(json_object_get(object, key)), "%s is not a number", key);
    return json_number_value(json_object_get(object, key));
}

Test(table, has_the_thirteen_fields_of_nccl_tests_in_every_program)
{
    char *output = shell_run(0, "all_reduce_perf --collective all -g 2 -e 8" BRIEFLY);

    cr_assert_str_eq(column(output, ALGO - 1), "0 0 0 0 0 0 0 0 0");
    cr_assert_str_eq(column(output, ALGO), "");
    cr_assert_null(strstr(output, "N/A"));
}

Test(table, each_cycle_has_its_rows)
{
    cr_assert_str_eq(column(shell_run(0, "all_reduce_perf -N 3 -b 1KB -e 1KB" BRIEFLY), SIZE),
                     "1024 1024 1024");
}

Test(table, a_flag_adds_algorithm_and_backend)
{
    char *output = shell_run(
        0, "LCCL_ALGO=ring all_reduce_perf --show-algorithm -t 2 -b 8 -e 1K -f 8" BRIEFLY);

    cr_assert_str_eq(column(output, SIZE), "8 64 512");
    cr_assert_str_eq(column(output, COUNT), "2 16 128");
    cr_assert_str_eq(column(output, TYPE), "float float float");
    cr_assert_str_eq(column(output, REDOP), "sum sum sum");
    cr_assert_str_eq(column(output, ROOT), "-1 -1 -1");
    cr_assert_str_eq(column(output, WRONG), "0 0 0");
    cr_assert_str_eq(column(output, ALGO), "ring ring ring");
    cr_assert_str_eq(column(output, BACKEND), "window window window");
    cr_assert_str_eq(column(output, ALL), "");
    assert_says(output, "# Out of bounds values : 0 OK\n# Avg bus bandwidth");
}

Test(table, sizes_round_to_whole_blocks)
{
    char *output = shell_run(0, "all_gather_perf --nthreads 3 --sizes 0,1,100,1K" BRIEFLY);

    cr_assert_str_eq(column(output, SIZE), "0 12 96 1020");
    cr_assert_str_eq(column(output, COUNT), "0 1 8 85");
}

Test(table, sizes_can_step_by_bytes)
{
    cr_assert_str_eq(column(shell_run(0, "reduce_scatter_perf -b 1K -e 3K -i 1K"), SIZE),
                     "1024 2048 3072");
}

Test(table, every_root_gets_a_row)
{
    cr_assert_str_eq(column(shell_run(0, "broadcast_perf -t 3 -r all --sizes 64" BRIEFLY), ROOT),
                     "0 1 2");
}

Test(table, json_bandwidths_follow_from_size_and_time)
{
    static const double bus_factors[] = {1.5, 0.75, 0.75, 1, 1, 0.75, 0.75, 0.75, 1};
    json_t *document;

    shell_run(0, "all_reduce_perf -t 4 --collective all --sizes 64K -J out.json" BRIEFLY);
    document = json_load_file("out.json", 0, NULL);
    cr_assert_eq(number(document, "ranks"), 4);
    cr_assert_eq(json_array_size(json_object_get(document, "rows")), 9);
    for (int i = 0; i < 9; i++) {
        json_t *row = json_array_get(json_object_get(document, "rows"), i);
        json_t *timing = json_object_get(row, "out_of_place");
        double algbw = 65536 / number(timing, "time_us") / 1e3;

        cr_assert_float_eq(number(timing, "algbw") / algbw, 1, 1e-4);
        cr_assert_float_eq(number(timing, "busbw") / algbw, bus_factors[i], 1e-4);
    }
    json_decref(document);
}

Test(table, the_mean_ratio_to_mpi_is_geometric)
{
    char *output =
        shell_run(0,
                  "%s -np 2 all_reduce_perf --compare-mpi --collective all --memory device "
                  "--sizes 8,40K -J out.json" BRIEFLY,
                  shell_mpirun());
    json_t *document;
    double product = 1;

    assert_says(output, "# Geometric mean ratio");
    document = json_load_file("out.json", 0, NULL);
    for (int i = 0; i < 18; i++) {
        json_t *row = json_array_get(json_object_get(document, "rows"), i);
        json_t *ours = json_object_get(row, "out_of_place");

        product *= number(json_object_get(ours, "rival"), "time_us") / number(ours, "time_us");
    }
    cr_assert_float_eq(number(json_object_get(document, "mean_ratio"), "out_of_place") /
                           pow(product, 1.0 / 18),
                       1, 1e-4);
    json_decref(document);
}

Test(table, a_call_that_mpi_lacks_has_no_ratio)
{
    char *output = shell_run(0, "%s -np 2 all_reduce_perf --compare-mpi -d half --sizes 8" BRIEFLY,
                             shell_mpirun());

    assert_says(output, "N/A    N/A\n");
    cr_assert_null(strstr(output, "Geometric"));
}
