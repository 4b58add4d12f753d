#include "support/shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "/tmp/lccl-bench-XXXXXX";

void shell_enter(void)
{
    char path[8192];

    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    snprintf(path, sizeof(path), "%s:%s", PROGRAMS, getenv("PATH"));
    setenv("PATH", path, true);
    setenv("LCCL_SOCKET_IFNAME", "lo", true);
    setenv("LCCL_JOB_ID", folder, true);
}

void shell_leave(void)
{
    shell_run(0, "rm -r %s", folder);
}

char *shell_run(int status, const char *format, ...)
{
    static char output[1 << 20];
    char command[1024];
    va_list arguments;
    FILE *pipe;
    int ending;

    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): misreported for a file built twice
    vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);
    setenv("COMMAND", command, true);
    pipe = popen("timeout 600 sh -c \"$COMMAND\" 2>&1 </dev/null", "r");
    cr_assert(pipe);
    output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
    ending = pclose(pipe);
    cr_assert(WIFEXITED(ending) && WEXITSTATUS(ending) == status, "%s\nexited with %d, not %d:\n%s",
              command, WEXITSTATUS(ending), status, output);
    return output;
}

const char *shell_mpirun(void)
{
#ifdef MPIRUN
    /* Open MPI leaks by design. */
    return "ASAN_OPTIONS=detect_leaks=0 '" MPIRUN "' --allow-run-as-root --oversubscribe --mca "
           "oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader";
#else
    shell_leave(); /* Criterion does not tear down a skipped test */
    cr_skip_test("Open MPI 4 is not installed");
    return NULL;
#endif
}
