/* This module starts the library's threads. They block the signals sent to the process, but not
 * their own faults, which would then kill the process without reaching the program's handler. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* `name` shows in debuggers, and has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
