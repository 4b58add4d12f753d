/* The library's own threads. They block every signal, so the program's handlers never run there. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* `name` shows in debuggers, and has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
