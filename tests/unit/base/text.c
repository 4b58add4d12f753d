#include "base/text.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

TestSuite(text, .timeout = 60);
TestSuite(error, .timeout = 60);

/* `marks` has an x for each chosen rank. */
static const char *ranks_of(const char *marks)
{
    static char buffer[128];
    struct text text = text_over(buffer, sizeof(buffer));
    bool chosen[64];
    int size = 0;

    for (; marks[size]; size++)
        chosen[size] = marks[size] == 'x';
    text_add_ranks(&text, chosen, size);
    return buffer;
}

Test(text, ranks_are_written_as_ranges_and_a_long_list_is_cut_short)
{
    cr_expect_str_eq(ranks_of("...x"), "rank 3");
    cr_expect_str_eq(ranks_of("xxx..x.xx"), "ranks 0-2, 5, 7-8");
    cr_expect_str_eq(ranks_of("x.x.x.x.x.x.x.x.x.x.x.x.xx.x"),
                     "ranks 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22 and 3 more");
}

Test(text, what_does_not_fit_is_cut_off)
{
    char buffer[] = "........";
    struct text text = text_over(buffer, 6);

    text_add(&text, "%d", 123);
    text_add(&text, "%d", 456);
    text_add(&text, "%d", 789);
    cr_expect_arr_eq(buffer, "12345\0..", sizeof(buffer));
}

Test(text, a_file_name_keeps_percent_signs_that_mean_nothing)
{
    char buffer[32];
    struct text text = text_over(buffer, sizeof(buffer));

    text_add_file_name(&text, "%s%n-100%");
    cr_expect_str_eq(buffer, "%s%n-100%");
}

Test(text, an_integer_is_read_whole_and_in_range_or_not_at_all)
{
    const char *bad[] = {"", "7x", "1.0", "0x7", "11", "-6", "99999999999999999999"};
    long long value;

    for (int i = 0; i < 7; i++)
        cr_expect_not(text_to_integer(bad[i], -5, 10, &value), "%s", bad[i]);
    cr_expect(text_to_integer("010", -5, 10, &value) && value == 10);
    cr_expect(text_to_integer("-5", -5, 10, &value) && value == -5);
}

Test(error, a_message_can_wrap_the_one_before)
{
    error_format("inner %d", 1);
    error_format("outer: %s", error_text());
    cr_expect_str_eq(error_text(), "outer: inner 1");
}

Test(error, running_out_of_descriptors_is_out_of_memory_with_the_remedy)
{
    errno = ENOENT;
    cr_expect_eq(error_system(LCAL_ERROR_BOOTSTRAP, "no way"), LCAL_ERROR_BOOTSTRAP);
    cr_expect_str_eq(error_text(), "no way: No such file or directory");
    errno = EMFILE;
    cr_expect_eq(error_system(LCAL_ERROR_BOOTSTRAP, "no way"), LCAL_ERROR_OUT_OF_MEMORY);
    cr_expect(strstr(error_text(), "ulimit -n"));
}
