/* This module writes the file that LCCL_TUNING_FILE names. */
#ifndef BENCH_TUNING_FILE_H
#define BENCH_TUNING_FILE_H

#include <stdint.h>

/* Holds from its size up to the next rule. */
struct tuning_rule {
    int64_t bytes;
    const char *algorithm;
};

/* Fails unless the file can be written and is absent, empty, or a tuning file of this shape. */
void tuning_file_check(const char *path, const char *shape);

/* Replaces one collective's rules, and keeps every other line. A failure changes nothing. */
void tuning_file_update(const char *path, const char *shape, const char *collective,
                        const struct tuning_rule *rules, int count);

#endif
