/* A nameplate tells `lccl-info status` about a rank that cannot answer it: one that is stopped, or
 * still in init. It is the name of an empty mapping, which costs no descriptor and which only the
 * same user can read, in /proc/PID/maps. */
#ifndef CONTROL_NAMEPLATE_H
#define CONTROL_NAMEPLATE_H

#include <stdint.h>

/* The kind, its value, the rank, the size, and the process, since a forked child inherits it. */
#define NAMEPLATE "lccl-%c-%llx-%d-%d-%d"

enum nameplate_kind {
    NAMEPLATE_JOINING = 'j', /* the value is the time at which init began */
    NAMEPLATE_MEMBER = 'm',  /* the value is the mux's token */
};

/* Null if it cannot be made, which a job can do without. */
void *nameplate_make(enum nameplate_kind kind, uint64_t value, int rank, int size);
void nameplate_remove(void *nameplate); /* also takes null */

#endif
