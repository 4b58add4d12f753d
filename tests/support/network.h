/* Hosts as network namespaces on one bridge. Host h has the address 10.77.0.(h + 1). None of them
 * has a name or a compiled call to the machine's networks, so all vanish with the job's processes.
 */
#ifndef TESTS_SUPPORT_NETWORK_H
#define TESTS_SUPPORT_NETWORK_H

#include <stdbool.h>

#define NETWORK_INTERFACE "wire0"

/* Begins a Criterion test whose jobs have `namespaces`. */
#define SKIP_WITHOUT_NAMESPACES()                                                                  \
    do {                                                                                           \
        if (!network_allowed())                                                                    \
            cr_skip_test("this needs network namespaces, bridges and the program ip");             \
    } while (0)

bool network_allowed(void);

/* Runs a shell command, such as ip or tc, in the caller's namespace. For ranks of such a job. */
bool network_command(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For job.c. The first moves the caller, which must have one thread, to the bridge's namespace. */
bool network_make(int hosts);
void network_enter(int host);

#endif
