/* A member is a rank's identity: its host and process. It decides which ranks can share memory, and
 * names a rank in messages. */
#ifndef CONTROL_MEMBER_H
#define CONTROL_MEMBER_H

#include <stdint.h>

#include "transport/transport.h"

/* Plain data: ranks exchange it. */
struct member {
    uint64_t kernel;  /* ranks with the same one compete for cores */
    uint64_t machine; /* ... and network namespace: they can use Unix sockets and loopback */
    uint64_t host;    /* ... and user and LCCL_HOSTID: they can share memory */
    int32_t pid;
    char name[36]; /* the host's, for messages only */
};

/* Plain data too. */
struct rank_set {
    uint8_t bits[MAX_RANKS / 8];
};

static inline void rank_set_add(struct rank_set *set, int rank)
{
    set->bits[rank / 8] |= 1 << rank % 8;
}

static inline bool rank_set_has(const struct rank_set *set, int rank)
{
    return set->bits[rank / 8] >> rank % 8 & 1;
}

/* How many of its ranks are lower than this one. */
static inline int rank_set_count_below(const struct rank_set *set, int rank)
{
    int count = 0;

    for (int lower = 0; lower < rank; lower++)
        count += rank_set_has(set, lower);
    return count;
}

/* Even if it fails, the member can be described. */
int member_identify(const char *host_id, struct member *member);

/* A rank as messages name it, such as "rank 3 (host b, pid 812)". */
struct rank_name {
    char text[80];
};

struct rank_name member_name(const struct member *member, int rank);

#endif
