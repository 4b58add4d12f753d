#include "base/options.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

static struct options options;

static void start_unset(void)
{
    clearenv();
    cr_redirect_stderr();
}

TestSuite(options, .init = start_unset, .timeout = 60);

static void read_with(const char *name, const char *value)
{
    setenv(name, value, true);
    cr_assert_eq(options_read(&options), 0, "%s", error_text());
}

static void expect_refusal(const char *name, const char *value, const char *remedy)
{
    setenv(name, value, true);
    cr_expect_eq(options_read(&options), LCAL_ERROR_PARA_CHECK_FAIL, "%s=%s", name, value);
    cr_expect(strstr(error_text(), name) && strstr(error_text(), remedy), "%s", error_text());
    unsetenv(name);
}

Test(options, unset_and_empty_variables_have_the_documented_defaults)
{
    read_with("LCCL_TIMEOUT", " ");
    cr_expect_eq(options.backend, BACKEND_AUTO);
    cr_expect_eq(options.debug, LOG_WARN);
    cr_expect_eq(options.deterministic, 0);
    cr_expect_eq(options.devices, 8);
    cr_expect_eq(options.init_timeout, 120 * SECOND);
    cr_expect_eq(options.timeout, 1800 * SECOND);
    cr_expect_str_eq(options.topology, "hwloc");
}

Test(options, keywords_ignore_case_and_outer_spaces_and_secrets_keep_their_case)
{
    read_with("LCCL_BACKEND", " Fabric\r\n");
    read_with("LCCL_SECRET", " Open Sesame ");
    read_with("LCCL_TIMEOUT", "0.25");
    cr_expect_eq(options.backend, BACKEND_FABRIC);
    cr_expect_str_eq(options.secret, "Open Sesame");
    cr_expect_eq(options.timeout, 250 * MILLISECOND);
}

Test(options, a_switch_takes_each_of_its_spellings)
{
    const char *words[] = {"0", "1", "False", "TRUE", "off", "On", "no", "yes"};

    for (int i = 0; i < 8; i++) {
        read_with("LCCL_DETERMINISTIC", words[i]);
        cr_expect_eq(options.deterministic, i % 2, "%s", words[i]);
    }
}

Test(options, a_bad_value_is_refused_with_the_variable_and_its_choices)
{
    const char *times[] = {"0", "-1", "nan", "inf", "1,5", "10s", "1e10"};
    char long_text[OPTION_TEXT_BYTES + 1] = "";

    for (int i = 0; i < 7; i++)
        expect_refusal("LCCL_TIMEOUT", times[i], "use seconds");
    expect_refusal("LCCL_HOST_TIMEOUT", "1.5", "from 2 to");
    expect_refusal("LCCL_BACKEND", "rdma", "'rdma'; use auto, window or fabric");
    expect_refusal("LCCL_DETERMINISTIC", "2", "on/off");
    expect_refusal("LCCL_DEVICES", "0", "from 1 to 4096");
    expect_refusal("LCCL_DEVICES", "4294967297", "from 1 to 4096");
    expect_refusal("LCCL_HOSTID", memset(long_text, 'x', OPTION_TEXT_BYTES), "longer than 1023");
    expect_refusal("LCCL_DEBUG_FILE", "/dev/null/log", "Not a directory");
}

Test(options, an_unknown_name_gets_one_warning)
{
    char expected[128];

    read_with("LCCL_ALG", "ring");
    read_with("LCCL_ALGO", "ring");
    snprintf(expected, sizeof(expected),
             "LCCL WARN [%d] LCCL_ALG is not a setting of LCCL, and is ignored\n", (int)getpid());
    cr_expect_stderr_eq_str(expected);
}

Test(options, either_prefix_mistaken_for_the_other_gets_a_warning_with_the_right_name)
{
    char expected[384];

    read_with("LCAL_JOB_ID", "7");
    read_with("LCCL_COMM_ID", "node:1");
    read_with("LCAL_COMMID", "node:1");
    read_with("LCAL_OF_ASCEND", "1");
    snprintf(
        expected, sizeof(expected),
        "LCCL WARN [%d] LCAL_JOB_ID is not a setting of LCCL, and is ignored; use LCCL_JOB_ID\n"
        "LCCL WARN [%d] LCCL_COMM_ID is not a setting of LCCL, and is ignored; use LCAL_COMM_ID\n"
        "LCCL WARN [%d] LCAL_COMMID is not a setting of LCCL, and is ignored; use LCAL_COMM_ID\n",
        (int)getpid(), (int)getpid(), (int)getpid());
    cr_expect_stderr_eq_str(expected);
}

Test(options, a_port_range_is_two_ports_in_order)
{
    const char *bad[] = {"5000", "5000-", "-5000", "0-10", "10-9", "1-65536", "1-2-3", "a-b"};

    for (int i = 0; i < 8; i++)
        expect_refusal("LCCL_PORT_RANGE", bad[i], "use LOW-HIGH");
    read_with("LCCL_PORT_RANGE", "1-65535");
    cr_expect(options.ports.low == 1 && options.ports.high == 65535);
}

Test(options, the_log_goes_to_the_named_file_at_the_chosen_level)
{
    char folder[] = "/tmp/lccl-log-XXXXXX";
    char name[32];
    char expected[128];
    int process = getpid();

    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    read_with("LCCL_DEBUG_FILE", "log.%p");
    log_line(LOG_INFO, "too fine");
    log_line(LOG_WARN, "%s", "100%s");
    read_with("LCCL_DEBUG", "none");
    log_line(LOG_WARN, "silenced");
    log_line(LOG_ALWAYS, "asked for");

    snprintf(name, sizeof(name), "log.%d", process);
    FILE *file = fopen(name, "r");
    cr_assert(file && unlink(name) == 0 && rmdir(folder) == 0);
    snprintf(expected, sizeof(expected), "LCCL WARN [%d] 100%%s\nLCCL DFX [%d] asked for\n",
             process, process);
    cr_expect_file_contents_eq_str(file, expected);
    fclose(file);
}
