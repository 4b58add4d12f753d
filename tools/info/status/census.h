/* The census is all that the ranks have said about themselves and each other: the latest of their
 * records, by communicator and rank, and what follows from them for each rank. */
#ifndef INFO_STATUS_CENSUS_H
#define INFO_STATUS_CENSUS_H

#include <sys/types.h>

#include "control/record.h"

/* How a rank stands in a communicator. */
enum standing { UNHEARD, ANSWERS, STOPPED, UNREACHABLE, HAS_LEFT, IS_GONE, STANDING_COUNT };

/* A rank of a family. */
struct family_rank {
    struct rank_record *answer; /* null until all of one has come */
    struct member member;       /* its pid is 0 if that is unknown */
    pid_t local_pid;            /* 0 unless it is on this host */
    bool is_stopped_here;

    /* Set by census_conclude. */
    enum standing standing;
    const struct recorded_wait *wait; /* its longest, in any communicator; or null */
    const struct communicator *waits_in;
};

struct communicator {
    uint64_t token; /* first, as the key */
    int size;
    struct family *family;
    struct communicator *next;
    struct communicator_rank {
        struct comm_record *record; /* or null */

        /* Set by census_conclude. */
        int family_rank; /* -1 if that is unknown */
        enum standing standing;
    } ranks[];
};

/* A communicator from init, and the parts that were split from it: the ranks of one mux. */
struct family {
    uint64_t token; /* first, as the key */
    int size;
    struct family *next;
    struct family *job; /* the first of those that share processes; set by census_conclude */
    struct communicator *communicators;
    void *by_token;
    int64_t heard_at;
    struct family_rank ranks[];
};

/* A rank on this host that is in init. */
struct joiner {
    int size;
    int rank;
    pid_t pid;
    int64_t waited;
};

/* Starts zeroed. */
struct census {
    struct joiner *joiners;
    int joiner_count;
    struct family *families;
    void *by_token;
    int *mute_pids; /* of processes that neither answer nor show their ranks */
    int mute_count;
    bool may_lack_joiners; /* /proc was too slow */
    bool is_complete;      /* time did not run out */
};

/* Zeroed memory. If there is none, the command ends. */
void *census_allocate(size_t count, size_t bytes);

/* Finds it or adds it. Null if it is known with another size. */
struct family *census_family(struct census *census, uint64_t token, int size);

/* Takes a sound record, and returns its family, or null if it contradicts earlier ones. */
struct family *census_add(struct census *census, const struct record *record);

/* For a rank whose process is on this host, and does not answer. */
void census_add_stopped(struct census *census, uint64_t token, int rank, int size, pid_t pid);

/* Whether each rank that could be asked has answered, or has been silent for long enough. */
bool census_is_settled(const struct family *family);

/* Once, after the last record. */
void census_conclude(struct census *census);

/* Null if it is unknown. */
const struct member *census_member(const struct communicator *communicator, int rank);

void census_free(struct census *census);

#endif
