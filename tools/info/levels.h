/* This module puts the layout's levels and links into words. */
#ifndef INFO_LEVELS_H
#define INFO_LEVELS_H

#include "job.h"

/* Such as "package". Null for a level of domains that no rank is known to be in. */
const char *levels_name(const struct job *job, int level);

/* Whether the backend put the rank at this virtual rank in a unit of the level. */
bool levels_know(const struct job *job, int level, int vrank);

/* Hosts are numbered within the job, and other units within their host. */
int levels_number(const struct job *job, int level, int vrank);

/* The ring's hop from this virtual rank to the next: the lowest level that holds both ends. */
int levels_of_hop(const struct job *job, int vrank);

/* Such as "window, within one package". */
struct link_name {
    char text[64];
};

struct link_name levels_link_name(const struct job *job, int level);

#endif
