/* This module tells one launch of a program from another, by what its launcher (mpirun, torchrun,
 * srun) has left in the environment, so that two jobs which use the same domain or address never
 * swap ranks. A new launcher is one row of the table in launcher.c. */
#ifndef BOOTSTRAP_LAUNCHER_H
#define BOOTSTRAP_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_LAUNCHERS = 12 };

/* How surely one launch has started all of a communicator's ranks. */
enum launch_fit {
    FIT_NO_LAUNCHER,
    FIT_TOO_SMALL,  /* the communicator needs other launches too */
    FIT_ONE_HOST,   /* it is large enough, but other hosts may have launches of their own */
    FIT_MANY_HOSTS, /* it is large enough, and the launcher itself spans hosts */
    FIT_EXACT,      /* the launcher gave this process the very rank and size */
};

/* What each launcher says of a rank. Plain data: ranks send it to their bootstrap server. */
struct launch {
    uint64_t host;
    struct launch_id {
        uint64_t on_host; /* equal for a launch's ranks on one host */
        uint64_t global;  /* equal on all its hosts; 0 if the launcher has no such thing */
        int32_t fit;      /* enum launch_fit */
        int32_t unused;
    } by[MAX_LAUNCHERS];
};

/* A fingerprint of this process's launch, for ranks that are all on one host. */
uint64_t launcher_host_id(void);

/* If not, that fingerprint is of the process's session, which as a rule is its terminal. */
bool launcher_started_ranks(void);

/* For a server at a fixed port, where a job may also be made of one launch for each host. */
void launcher_describe(uint64_t host, int rank, int size, struct launch *launch);
bool launcher_tells_apart(const struct launch *one, const struct launch *other);

#endif
