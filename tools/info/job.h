/* This module works out, for a job that is only described, all that init would. */
#ifndef INFO_JOB_H
#define INFO_JOB_H

#include "collectives/exec/schedule.h"
#include "collectives/select/selector.h"
#include "flags.h"

struct job {
    const struct flags *flags;
    struct options options;
    struct topology *topology;
    struct place places[MAX_RANKS]; /* by rank; later hosts are copies of the first */
    struct layout layout;
    struct transport_shape shape;
    struct selector selector;
    bool tuning_fits;
};

/* `job` starts zeroed, and can be closed at any point. */
int job_open(struct job *job, const struct flags *flags);
void job_close(struct job *job);

/* The same hosts and settings, with another number of ranks. */
int job_resize(struct job *job, int ranks);

/* Such as "16 ranks on 2 hosts, mixed backend". */
struct job_title {
    char text[64];
};

struct job_title job_title(const struct job *job);

/* Starts a command's output. */
void job_introduce(const struct job *job);

/* A call of the flags' type and operator whose larger buffer has at least `size` bytes. Uneven
 * blocks are taken to be equal. */
struct job_call {
    struct call call;
    int64_t count; /* also where the call's own is 0 */
    uint64_t bytes;
    const struct algorithm *choice;
    struct formats formats;
    struct machine machine; /* as this call finds it */
};

struct job_call job_call(const struct job *job, enum collective collective, uint64_t size);

/* The same call as it would be without compression. */
struct job_call job_exact_call(const struct job *job, const struct job_call *call);

struct slicing job_slice(const struct job *job, const struct job_call *call,
                         const struct plan *plan);

#endif
