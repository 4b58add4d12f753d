/* This module draws the job as SVG: nested boxes for the levels, with the ranks in ring order. */
#ifndef INFO_PICTURE_H
#define INFO_PICTURE_H

#include "job.h"

int picture_write(const struct job *job, const char *path);

#endif
