/* This module finds the user's LCCL processes in this network namespace, and reads what /proc shows
 * of those that cannot answer. */
#ifndef INFO_STATUS_PROCESSES_H
#define INFO_STATUS_PROCESSES_H

#include "census.h"

/* One for each copy of the library in a process. */
struct process {
    struct socket_address address; /* of its status socket */
    pid_t pid;                     /* as it knows itself */
    bool is_visible;               /* that is its pid here too, and it can be looked at */
};

/* Free the list. */
int processes_find(struct process **processes, int *count);

/* By a signal or a debugger. */
bool process_is_stopped(const struct process *process);

/* Adds its ranks to the census as stopped. False if it shows none. */
bool process_add_stopped_ranks(const struct process *process, struct census *census);

/* Adds the ranks that are in init. Takes at most half a second. */
void processes_add_joiners(struct census *census);

/* Empty if it is unknown. */
struct program_name {
    char text[32];
};

struct program_name process_program(pid_t pid);

#endif
