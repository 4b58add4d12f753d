/* Running the bench programs as a user would, in a folder of the test's own. */
#ifndef TESTS_SUPPORT_SHELL_H
#define TESTS_SUPPORT_SHELL_H

#include <criterion/criterion.h>

/* Keeps a run short, as no test reads its speed. */
#define BRIEFLY " -n 2 --rounds 1 "

#define SHELL_SUITE(name) TestSuite(name, .init = shell_enter, .fini = shell_leave, .timeout = 660)

void shell_enter(void);
void shell_leave(void);

/* Asserts the exit status, and gives all that the command printed, valid until the next run. */
char *shell_run(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The start of a command that launches ranks on loopback; skips the test if there is none. */
const char *shell_mpirun(void);

#define assert_says(output, text) cr_assert(strstr(output, text), "no '%s' in:\n%s", text, output)

#endif
