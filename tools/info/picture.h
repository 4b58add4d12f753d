/* The job as SVG: nested boxes for the levels, and in them the ranks, joined in ring order. */
#ifndef INFO_PICTURE_H
#define INFO_PICTURE_H

#include "job.h"

int picture_write(const struct job *job, const char *path);

#endif
