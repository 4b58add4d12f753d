/* These are the timing helpers that all bench programs share. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "fail.h"

static inline int64_t timing_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline double timing_microseconds(void)
{
    return (double)timing_nanoseconds() * 1e-3;
}

/* The CPU time of all the process's threads. */
static inline double timing_cpu_microseconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec * 1e-3;
}

static inline int timing_compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the times. */
static inline double timing_median(double *times, int count)
{
    qsort(times, count, sizeof(*times), timing_compare);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Binds the calling thread. */
static inline void timing_bind(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        fail(EXIT_FAILURE, "cannot run on CPU %d", cpu);
}

#endif
