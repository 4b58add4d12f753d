/* This module parses the command line, from one table that also prints the help. */
#ifndef INFO_FLAGS_H
#define INFO_FLAGS_H

#include "collectives/algorithms/algorithm.h"
#include "collectives/call.h"

enum command { SUMMARY, ENV, TOPO, PLAN, VERIFY, SIMULATE, STATUS, COMMAND_COUNT };

enum { MAX_ITEMS = 64, UNSET = -1, EVERY_ROOT = -2 };

/* The largest buffer that is asked about. */
#define MAX_SIZE (UINT64_C(1) << 40)

struct list {
    int count;
    uint64_t at[MAX_ITEMS];
};

/* What was not given is zero, unless it says otherwise. */
struct flags {
    enum command command;
    bool help;
    bool json;
    bool describes_job; /* a number of ranks was given */
    int ranks;
    int ranks_per_host;
    int cores;
    bool unbound;
    const char *svg;
    enum collective collective; /* or COLLECTIVE_COUNT, for all */
    const struct algorithm *algorithm;
    bool every_algorithm;
    HcclDataType type; /* or FP32 */
    HcclReduceOp op;
    int rank;
    int root; /* or UNSET, or EVERY_ROOT */
    uint64_t size;
    struct list sizes;
    struct list hosts;
    double latency;  /* or UNSET */
    double overhead; /* or UNSET */
    double bandwidth;
};

int flags_read(int count, char **words, struct flags *flags);
void flags_print_help(void);

#endif
