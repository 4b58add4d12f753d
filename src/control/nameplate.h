/* A nameplate says which rank of which job a process is, even while it is stopped and cannot
 * answer. It is the name of an empty mapping, which costs no descriptor and which only the same
 * user can read, in /proc/PID/maps. */
#ifndef CONTROL_NAMEPLATE_H
#define CONTROL_NAMEPLATE_H

#include <stdint.h>

/* The mux's token, rank and size, and the process, since a forked child inherits the mapping. */
#define NAMEPLATE "lccl-rank-%llx-%d-%d-%d"

/* Null if it cannot be made, which a job can do without. */
void *nameplate_make(uint64_t token, int rank, int size);
void nameplate_remove(void *nameplate); /* also takes null */

#endif
