#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/error.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t blocked;
    sigset_t before;

    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int cause = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) {
        errno = cause;
        return error_system(LCAL_ERROR_OUT_OF_MEMORY, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return 0;
}
