/* For --write-tuning, this module races a collective's algorithms and the automatic choice. */
#ifndef BENCH_TUNE_H
#define BENCH_TUNE_H

#include "report.h"

/* Collective. The points differ only in size, which does not fall. */
void tune_collective(struct report *report, const struct buffers *buffers,
                     const struct point *points, int point_count);

#endif
