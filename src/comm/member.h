/* Who a rank is. */
#ifndef COMM_MEMBER_H
#define COMM_MEMBER_H

#include <stdint.h>

#include "base/text.h"

/* Plain data: ranks exchange it. */
struct member {
    uint64_t kernel;  /* ranks with the same one compete for cores */
    uint64_t machine; /* ... and network namespace: they can use Unix sockets and loopback */
    uint64_t host;    /* ... and user and LCCL_HOSTID: they can share memory */
    int32_t pid;
    char name[36]; /* the host's, for messages only */
};

/* Even if it fails, the member can be described. */
int member_identify(const char *host_id, struct member *member);

/* Such as "rank 3 (host b, pid 812)". */
enum { MEMBER_TEXT_BYTES = 80 };
const char *member_describe(const struct member *member, int rank, char text[MEMBER_TEXT_BYTES]);

/* One thing that ranks should agree on, as each of them has it. */
struct poll_of_ranks {
    int size;
    const struct member *members;
    const void *context;
    const char *verb; /* such as "passed" */

    /* Returns false if the rank's answer is unknown. Answers that differ have different keys. */
    bool (*answer)(const void *context, int rank, uint64_t *key, struct text *words);
};

/* If some ranks differ, adds "rank 3 (host b, pid 812) passed count 4096, but ranks 0-2 passed
 * count 2048" and returns true. The fewer are named first. */
bool member_describe_dissent(const struct poll_of_ranks *poll, struct text *text);

#endif
