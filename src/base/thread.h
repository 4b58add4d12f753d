/* The library's own threads. They block the signals that are sent to the process. A fault of their
 * own reaches the program's handler, since a blocked one would kill the process without it. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* `name` shows in debuggers, and has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
