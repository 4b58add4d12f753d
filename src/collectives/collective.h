/* The collectives, described by which blocks their buffers hold. */
#ifndef COLLECTIVES_COLLECTIVE_H
#define COLLECTIVES_COLLECTIVE_H

#include <stdbool.h>

enum collective { ALLREDUCE, ALLGATHER, REDUCESCATTER, BROADCAST, COLLECTIVE_COUNT };

enum extent {
    EVERY_BLOCK,
    OWN_BLOCK,
    EVERY_BLOCK_AT_ROOT, /* and none elsewhere */
};

struct collective_traits {
    const char *name;  /* in settings */
    const char *title; /* in messages */
    enum extent input;
    enum extent output;
    bool reduces;
    bool rooted;
    bool block_per_rank; /* otherwise an algorithm may cut the data as it likes */
    bool uneven;         /* those blocks have lengths of their own */
    bool transposes;     /* rank i's input block j becomes rank j's output block i */
};

extern const struct collective_traits collective_traits[COLLECTIVE_COUNT];

/* Ignores letter case. */
int collective_parse(const char *name, enum collective *collective);

static inline bool extent_holds(enum extent extent, int position, int root, int block)
{
    return extent == EVERY_BLOCK || position == (extent == OWN_BLOCK ? block : root);
}

#endif
