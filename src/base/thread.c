#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/error.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) {
        errno = cause;
        return error_system(LCAL_ERROR_OUT_OF_MEMORY, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return 0;
}
