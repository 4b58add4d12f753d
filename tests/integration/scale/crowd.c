#include "integration/scale/crowd.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "support/check.h"

static _Atomic int64_t bytes_sent;

ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    ssize_t sent = __real_send(socket, data, bytes, flags);

    bytes_sent += MAX(sent, 0);
    return sent;
}

int64_t crowd_check_bytes_sent(int size)
{
    int64_t sent = bytes_sent;

    CHECK_THAT(sent > 0 && sent <= 512L * size * log2_up(size), "%lld bytes were sent",
               (long long)sent);
    return sent;
}

void crowd_limit_descriptors(int count)
{
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = MIN(limit.rlim_max, (rlim_t)count);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

void crowd_run(int count, void (*body)(int index, const void *argument), const void *argument)
{
    pid_t parent = getpid();

    for (int index = 0; index < count; index++) {
        pid_t pid = fork();

        CHECK(pid >= 0);
        if (pid)
            continue;
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent);
        body(index, argument);
        _exit(EXIT_SUCCESS);
    }
    for (int status; wait(&status) > 0;)
        CHECK_THAT(status == 0, "a process ended with status %#x", status);
}
