/* This module writes the table and the JSON file. Every rank calls it, and rank 0 writes. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include <jansson.h>
#include <stdio.h>

#include "measure.h"

struct row {
    struct point point;
    LcalCompression compression;
    struct result ours[PLACES];
    struct result rival[PLACES]; /* under --compare-mpi or --compare-type */
};

struct report {
    const struct job *job;
    FILE *json_file;
    json_t *rows;
    int64_t wrong;
    int64_t rival_wrong;
    bool choice_qualified;
    LcalCompression compression; /* of the latest row */
    double bus_bandwidth_sum;
    int measured;
    double log_ratio_sum[PLACES];
    int compared[PLACES];
};

struct report report_open(const struct job *job);
void report_heading(const struct report *report, const struct collective *collective);
void report_row(struct report *report, const struct row *row);

/* Under --write-tuning. results holds auto's and then each algorithm's; best indexes names. */
void report_tuning_heading(const struct report *report, const struct collective *collective,
                           const char *const *names, int count);
void report_tuning_row(struct report *report, const struct point *point, const char *const *names,
                       int count, const struct result *results, int best);

/* Gives whether every value was right. */
bool report_close(struct report *report);

#endif
