/* This module forks a program's ranks, and tells what each holds. It needs no launcher. */
#ifndef BENCH_FORKS_H
#define BENCH_FORKS_H

enum { FORKS_MAX_RANKS = 256 };

/* Runs body in a process for each rank, under a job id of their own. Gives the exit status. */
int forks_run(int ranks, void (*body)(int rank, int ranks, void *argument), void *argument);

/* Sleeps until every rank has called it. It does not use the library. */
void forks_barrier(void);

/* These describe the calling process. The count includes the descriptor that counting takes. */
int forks_descriptors(void);
int forks_threads(void);

/* In MiB. */
struct forks_memory {
    double rss;
    double pss;
};

/* This walks every page, so keep it out of what is timed. */
struct forks_memory forks_memory(void);

#endif
