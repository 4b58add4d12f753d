/* This module parses the command line of the perf programs. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdint.h>

#include "collectives.h"

enum { ROOT_ROTATES = -1, ROOT_ALL = -2 };
enum place { OUT_OF_PLACE, IN_PLACE, PLACES };
enum { MAX_ROUNDS = 999 };

/* Which time over the ranks counts. The numbers are those of -a. */
enum average { AVERAGE_FIRST_RANK, AVERAGE_MEAN, AVERAGE_LEAST, AVERAGE_GREATEST };

struct options {
    /* Bit i chooses row i of collectives, types or ops; or place i. */
    unsigned collectives, types, ops, places;
    int64_t *sizes;
    int size_count;
    int root;
    int threads; /* in each process; every one is a rank */
    int cycles;  /* 0 for no end */
    int timeout; /* in seconds; 0 leaves it to LCCL_TIMEOUT */
    enum average average;
    int calls;  /* in a round; 0 to fit them to its length */
    int rounds; /* 0 to have fewer when calls are long */
    double round_seconds;
    bool extend_rounds; /* those that end in under half of that */
    int warmup_calls;
    int checked_calls;
    bool device_memory;
    bool stream;
    bool shows_choice;
    bool compare_mpi;
    const struct type *compare_type;
    const char *json_file;
    const char *tuning_file;
    char remarks[512]; /* lines for the table, on the flags that change nothing */
};

/* Ends the program on --help or a bad flag. The caller frees sizes. */
struct options options_parse(int argc, char **argv, const char *collective);

static inline bool options_has(unsigned chosen, ptrdiff_t row)
{
    return chosen >> row & 1;
}

/* Fails unless text is a whole number in the range; what names it in the message. */
int options_parse_integer(const char *what, const char *text, int least, int most);

#endif
