/* This module tells monotonic time, in nanoseconds. A deadline is such a time. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline double clock_seconds(int64_t duration)
{
    return (double)duration / SECOND;
}

static inline struct timespec clock_timespec(int64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

/* A signal may cut the sleep short. */
static inline void clock_sleep(int64_t duration)
{
    struct timespec span = clock_timespec(duration);

    nanosleep(&span, NULL);
}

#endif
