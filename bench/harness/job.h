/* This module starts and connects the ranks, and lets them agree, whoever launched them. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include "options.h"

/* How the ranks meet: as the threads of a lone process, through MPI, or in a domain. */
enum job_kind { JOB_THREADS, JOB_MPI, JOB_DOMAIN };

/* One rank's view. */
struct job {
    const struct options *options;
    enum job_kind kind;
    const char *launcher;
    int rank;
    int ranks;
    LcalUniqueId id; /* in a job on MPI: for the next communicator */
    LcalCommPtr comm;
    aclrtStream stream; /* null without --stream */
};

/* Runs body on each of this process's ranks, and gives whether it was true on all. */
bool job_run(const struct options *options, bool (*body)(const struct job *job));

/* The rest are collective. */

/* Makes a further communicator while LCCL_ALGO has this value, and gives the library's code. */
int job_connect_forced(const struct job *job, const char *algorithm, LcalCommPtr *comm);

/* Replaces each value with the largest, or the sum, over the ranks. */
void job_max(const struct job *job, double *values, int count);
void job_sum(const struct job *job, double *values, int count);
void job_barrier(const struct job *job);

/* The MPI library's name and version; null unless the job runs on MPI. Not collective. */
const char *job_mpi_version(const struct job *job);

#endif
