/* This module reads the limits that Linux's control groups (v1 or v2) set on the process. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <stdbool.h>
#include <stddef.h>

typedef void cgroup_visitor(const char *folder, bool version_2, void *context);

/* Visits the process's group for a controller, and all its ancestors, whose limits bind it too.
 * `membership` is /proc/self/cgroup and `mount` is /sys/fs/cgroup. A container may see its own
 * group at the root and none of the path to it, so some of the folders may be missing. */
void cgroup_visit(const char *membership, const char *mount, const char *controller,
                  cgroup_visitor *visit, void *context);

/* The number after `key` at the start of a line of a kernel's file, or 0 for "max", -1 or none. */
size_t cgroup_number(const char *folder, const char *name, const char *key);

#endif
