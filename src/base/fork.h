/* These macros keep a file's static state sound across fork. Use them at file scope. */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include <pthread.h>

/* Has every forked child call `function` before fork returns. */
#define RUN_IN_FORKED_CHILD(function)                                                              \
    __attribute__((constructor)) static void function##_register(void)                             \
    {                                                                                              \
        pthread_atfork(NULL, NULL, function);                                                      \
    }

/* Defines a mutex that is held across fork, so that no child inherits a change half made. */
#define FORK_SAFE_MUTEX(name)                                                                      \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER;                                       \
    static void name##_before_fork(void)                                                           \
    {                                                                                              \
        pthread_mutex_lock(&(name));                                                               \
    }                                                                                              \
    static void name##_after_fork(void)                                                            \
    {                                                                                              \
        pthread_mutex_unlock(&(name));                                                             \
    }                                                                                              \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        pthread_atfork(name##_before_fork, name##_after_fork, name##_after_fork);                  \
    }

#endif
